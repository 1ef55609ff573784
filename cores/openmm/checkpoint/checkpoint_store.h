// A unit's checkpoints: the last two that passed the state tests, and one that has not been tested yet, which
// never takes their place. Also the count of retries.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "checkpoint.h"
#include "process/core_log.h"

namespace pleat::core {

/// In a daemon's folder a changed output is damage. In a person's it is their edit.
enum class ChangedOutputs { kFoldAgain, kKeep };

/// Safe from any thread.
class CheckpointStore {
 public:
  CheckpointStore(fs::path folder, std::string fingerprint, ChangedOutputs changed_outputs, CoreLog& log);

  /// These skip, and delete, a checkpoint that is damaged or whose outputs are. They throw a Fault, and touch
  /// nothing, if it was made from other inputs.
  std::optional<Checkpoint> load_tested();
  std::optional<Checkpoint> load_untested();

  void save_tested(Checkpoint checkpoint);
  void save_untested(Checkpoint checkpoint);
  void discard_untested();

  /// The bad states that a run from `step` has yet to get past.
  int failures(std::int64_t step) const;
  /// Counts a bad state and returns the new count. Getting past it refills the budget.
  int add_failure(std::int64_t bad_step);
  void clear_failures();

 private:
  std::optional<Checkpoint> load(const char* name);

  fs::path folder_;
  std::string fingerprint_;
  ChangedOutputs changed_outputs_;
  CoreLog& log_;

  std::mutex mutex_;
  std::int64_t tested_step_ = 0;
  std::int64_t untested_step_ = 0;
};

}  // namespace pleat::core
