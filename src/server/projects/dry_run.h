// Tries a run with the published core, as a process of its own: OpenMM is never loaded into the server.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "pleat/server/projects/projects.h"
#include "pleat/system/io/process.h"

namespace pleat::server {

struct DryRunInputs {
  /// The stored files.
  fs::path inputs;
  /// For messages.
  std::string name;
  std::int64_t unit_steps = 0;
  /// In kelvin; 0 keeps the state's velocities.
  double temperature = 0;
};

class DryRun {
 public:
  /// Unpacks the core that a client on this machine would get. Nothing, with the reason reported, if there is
  /// none that can be tried.
  static std::optional<DryRun> prepare(Site& site, const Project& project, const DryRunOptions& options,
                                       const Report& report);

  /// Returns the seconds that a unit would take here; 0 if the core does not say, or ran on a platform that
  /// the project's units will not. Throws with the cause if the run fails.
  double run(const DryRunInputs& run, const Report& report) const;

 private:
  io::Captured launch(const DryRunInputs& run, const fs::path& folder) const;
  void confine(io::ProcessSpec& process, const fs::path& inputs, const fs::path& folder) const;

  Scratch scratch_;
  fs::path program_;
  std::int64_t steps_ = 0;
  Requirements needs_;
  /// The first that the core can open is used. An empty name leaves the choice to the core.
  std::vector<std::string> platforms_;
  /// The card that the variant was chosen for, if any.
  std::optional<LocalGpu> gpu_;
  /// The server's folder, which the sandbox hides. Nothing for a trial outside the sandbox.
  std::optional<fs::path> hidden_;
};

struct Suggestion {
  std::int64_t credit = 0;
  std::chrono::seconds timeout{};
  std::chrono::seconds deadline{};
};

/// 1000 points an hour. The timeout leaves room for a card half as fast that folds half of the time.
Suggestion suggest_terms(std::chrono::duration<double> unit_time);

}  // namespace pleat::server
