// Carries out the engine's actions that use the network, each on a worker thread.
#pragma once

#include <mutex>

#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/slot_plan.h"
#include "pleat/client/runner/client_keys.h"
#include "pleat/client/runner/link.h"

#include "bandwidth.h"
#include "services.h"

namespace pleat::daemon {

/// An empty `id` means the first lab that is joined.
runner::Link make_link(const Services& services, const engine::LabId& id, const std::string& label,
                       const std::stop_token& stop);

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

  /// Whether the unit's lab has a key in a home of its own, and so does not need the data directory's.
  bool has_own_key(const engine::UnitTerms& unit) const;
  /// After its file has been removed.
  void forget_key(const runner::Lab& lab);

 private:
  using Job = std::function<engine::Event(const runner::Link&)>;

  /// An empty `lab` means the first that is joined.
  void run(const engine::LabId& lab, const std::string& label, Job job,
           std::function<engine::Event(engine::Failure)> on_failure);
  /// What fails a check may be signed by keys that are newer than this client knows.
  engine::Event run_with_latest_keys(const engine::LabId& lab, const std::string& label, const Job& job,
                                     const std::stop_token& stop) const;
  engine::UnitTerms request_work(const runner::Link& link, protocol::Request request, engine::SlotId slot);
  /// `action` names a unit, its lab, its slot and its label.
  void run_for_unit(const auto& action, const Job& job);
  void fetch_for_unit(const auto& action, const Job& job);
  /// A lab that was the main one when it gave the unit had the data directory's key.
  crypto::PrivateKey key_of_unit(const runner::Link& link, const engine::UnitId& unit);
  /// Requests start with the lab's server that last made an offer, or the next one if that led to trouble.
  std::atomic<std::size_t>& first_server(const engine::LabId& lab);

  const Services& services_;
  std::uint64_t request_number_;
  std::mutex servers_mutex_;
  std::map<engine::LabId, std::atomic<std::size_t>> first_servers_;
  Bandwidth bandwidth_;
  runner::ClientKeys keys_;
};

}  // namespace pleat::daemon
