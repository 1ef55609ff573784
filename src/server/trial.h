// Tries a run with the published core, as a process of its own: OpenMM is never loaded into the server.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "pleat/server/projects.h"

namespace pleat::server {

class Trial {
 public:
  /// Unpacks the core that the project's clients would get. Nothing, with the reason reported, if there is
  /// none that can be tried.
  static std::optional<Trial> prepare(Site& site, const Project& project, const TrialOptions& options,
                                      const Report& report);

  /// Returns the seconds that `unit_steps` steps would take here; 0 if the core does not say. Throws with the
  /// cause if the run fails.
  double run(const fs::path& inputs, const std::string& name, std::int64_t unit_steps,
             const Report& report) const;

 private:
  Scratch scratch_;
  fs::path program_;
  TrialOptions options_;
};

struct Suggestion {
  std::int64_t credit = 0;
  std::chrono::seconds timeout{};
  std::chrono::seconds deadline{};
};

/// 1000 points an hour. The timeout leaves room for a card half as fast that folds half of the time.
Suggestion suggest_terms(std::chrono::duration<double> unit_time);

}  // namespace pleat::server
