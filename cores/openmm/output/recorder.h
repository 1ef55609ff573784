// The work beside the stepping, on two threads. One writes frames and marks the outputs; the other tests
// snapshots and saves those that pass, skipping to the newest when it falls behind.
#pragma once

#include <optional>

#include "checkpoint/checkpoint_store.h"
#include "outputs.h"
#include "process/worker.h"
#include "validation/state_tester.h"

namespace pleat::core {

/// Throws a BadState unless the checkpoint passes the tests that the unit asks for. The last one takes them
/// all.
void test_checkpoint(const Session& session, const unitfile::Settings& settings, StateTester& tester,
                     const Checkpoint& checkpoint);

class Recorder {
 public:
  enum class SaveMode {
    /// Saved once it has passed the tests.
    kAfterTest,
    /// Also saved at once, marked as untested.
    kAtOnce,
  };

  Recorder(const Session& session, const unitfile::Settings& settings, const OpenMM::System& system,
           Outputs& outputs, CheckpointStore& store, StateTester& tester);

  /// These two wait only if the disk is so slow that the memory for waiting frames is used up.
  void record(Frame frame);
  void save(Snapshot snapshot, Provenance provenance, SaveMode mode);

  /// Throws what has gone wrong on either thread.
  void check();
  void wait_for_disk();
  /// Waits for the tests too, and returns the newest checkpoint that passed.
  std::optional<Checkpoint> finish();

 private:
  void test_and_save(const Checkpoint& checkpoint);

  const Session& session_;
  const unitfile::Settings& settings_;
  const OpenMM::System& system_;
  Outputs& outputs_;
  CheckpointStore& store_;
  StateTester& tester_;
  std::optional<Checkpoint> newest_tested_;
  // The writer feeds the checker, so it must end first.
  Worker checker_;
  Worker writer_;
};

}  // namespace pleat::core
