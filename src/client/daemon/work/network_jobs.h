// Carries out the engine's actions that use the network, each on a worker thread.
#pragma once

#include <mutex>

#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/slot_plan.h"
#include "pleat/client/runner/link.h"

#include "bandwidth.h"
#include "services.h"

namespace pleat::daemon {

class NetworkJobs {
 public:
  NetworkJobs(const Services& services, std::uint64_t first_request_number)
      : services_(services), request_number_(first_request_number) {}

  void start(const engine::RequestWork& action, const engine::PlannedSlot& slot);
  void start(const engine::InstallCore& action);
  void start(const engine::Download& action);
  void start(const engine::Send& action);
  void start(const engine::CheckExpiry& action);

  /// Fetches the project's GPUs.txt unless ours is recent, and calls `then` on the loop if there is a new
  /// one.
  void refresh_gpu_list(std::function<void()> then);

 private:
  using Job = std::function<engine::Event(const runner::Link&)>;

  /// An empty `lab` means the one that is joined.
  void run(const engine::LabId& lab, const std::string& label, Job job,
           std::function<engine::Event(engine::Failure)> on_failure);
  /// `action` names a unit, its lab, its slot and its label.
  void run_for_unit(const auto& action, const Job& job);
  void fetch_for_unit(const auto& action, const Job& job);
  /// Made on first use, which takes seconds.
  crypto::PrivateKey key(const runner::Lab& lab);

  const Services& services_;
  std::uint64_t request_number_;
  /// Requests start with the server that last made an offer, or the next one if that led to trouble.
  std::atomic<std::size_t> first_server_ = 0;
  Bandwidth bandwidth_;
  std::mutex key_mutex_;
  std::map<fs::path, crypto::PrivateKey> keys_;
};

}  // namespace pleat::daemon
