// The running daemon: one thread feeds events to the engine, commits its changes, and then carries out its
// actions.
#pragma once

#include <optional>
#include <string>

#include "pleat/client/config/config.h"

namespace pleat::daemon {

/// What one run is for, from FAHClient's flags.
struct RunMode {
  enum class Kind {
    kFold,
    /// Fetch nothing new.
    kFinish,
    /// Fold nothing; send the waiting results, and exit.
    kSend,
    /// Give up `unit`, then as kSend.
    kDump,
    /// Print the units, and exit.
    kList
  };
  Kind kind = Kind::kFold;
  /// "all", or the NN of WUNN.
  std::string unit;
  /// A process whose end stops the daemon.
  std::optional<int> lifeline;

  bool folds() const { return kind == Kind::kFold || kind == Kind::kFinish; }
};

/// Throws, as run() would, if the options do not fit together or the root certificate cannot be read.
void check(const config::Config& config);

/// Returns after a clean stop. Throws if the daemon cannot start.
int run(const config::Config& config, const RunMode& mode = {});

}  // namespace pleat::daemon
