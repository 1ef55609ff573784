// What the engine knows about folding several units on one GPU. docs/performance.md has the rules.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "pleat/base/clock.h"
#include "pleat/client/engine/ids.h"

namespace pleat::engine {

/// What the options and the machine allow a slot.
struct SharingSpec {
  /// Absent for auto.
  std::optional<int> units = 1;
  /// The slot's part of the machine.
  int cpus = 1;
  std::uint64_t host_memory_bytes = 0;
  std::uint64_t device_memory_bytes = 0;
};

/// The search for the number of units that is worth folding at once.
struct ConcurrencySearch {
  struct Sample {
    double steps = 0;
    double seconds = 0;
  };

  int concurrency = 1;
  bool settled = false;
  /// Set if deadlines ended it, as they may after a mere pause. The first unit after this starts it again.
  std::optional<MonoTime> stale_at;
  /// By project: what its units did while all `concurrency` were stepping, and the same with one unit fewer.
  std::map<ProjectId, Sample> samples;
  std::map<ProjectId, Sample> with_one_fewer;
};

struct Sharing {
  /// The most units that could open the device together, after one more could not.
  struct Cap {
    int concurrency = 1;
    std::string text;
    std::string remedy;
    /// The first unit that arrives after this lifts it.
    MonoTime until;
  };

  /// By the project of the slot's oldest unit.
  std::map<ProjectId, ConcurrencySearch> searches;
  std::optional<Cap> cap;
  /// Since when the slot has had its full number of units stepping.
  std::optional<MonoTime> full_since;
  /// The part of the GPU that each core should have, and since when.
  int thread_percent = 0;
  MonoTime thread_percent_since;
  /// Units that have failed under MPS since the last checkpoint that was made under it.
  std::set<std::string> failed;
  /// The request under way is for a unit to fold beside others.
  bool asking_beside = false;
  /// Those that were offered for that, and do not allow it.
  std::set<ProjectId> unshared_projects;
};

}  // namespace pleat::engine
