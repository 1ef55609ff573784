#include "recorder.h"

#include "pleat/base/limits.h"

namespace pleat::core {
namespace {

constexpr std::size_t kWaitingBytes = 256 * limits::kMiB;

std::size_t bytes_of(const Frame& frame, int atoms) {
  using OpenMM::State;
  std::size_t bytes = 4096;
  for (const int type : {State::Positions, State::Velocities, State::Forces}) {
    bytes += (frame.state.getDataTypes() & type) != 0 ? atoms * sizeof(OpenMM::Vec3) : 0;
  }
  return bytes;
}

}  // namespace

void test_checkpoint(const Session& session, const unitfile::Settings& settings, StateTester& tester,
                     const Checkpoint& checkpoint) {
  const OpenMM::State& state = checkpoint.snapshot->state;
  if (!settings.test_checkpoints && checkpoint.step() < settings.steps) {
    tester.check_plausible(state);
    return;
  }
  const Deviation deviation = tester.test(*checkpoint.snapshot);
  session.log.note(
      "State tests passed at step {}: potential energy {:.10g}, kinetic energy {:.10g}, force RMSE "
      "{:.4g}, energy error {:.4g}",
      checkpoint.step(), state.getPotentialEnergy(), state.getKineticEnergy(), deviation.force_rmse,
      deviation.potential_energy);
}

Recorder::Recorder(const Session& session, const unitfile::Settings& settings, const OpenMM::System& system,
                   Outputs& outputs, CheckpointStore& store, StateTester& tester)
    : session_(session),
      settings_(settings),
      system_(system),
      outputs_(outputs),
      store_(store),
      tester_(tester),
      writer_(kWaitingBytes) {}

void Recorder::record(Frame frame) {
  const std::size_t bytes = bytes_of(frame, system_.getNumParticles());
  writer_.post(
      [this, shared = std::make_shared<const Frame>(std::move(frame))] {
        tester_.check_plausible(shared->state);
        outputs_.write(*shared);
      },
      bytes);
}

void Recorder::save(Snapshot snapshot, Provenance provenance, SaveMode mode) {
  const std::size_t bytes = snapshot.bytes();
  Checkpoint checkpoint{.provenance = std::move(provenance),
                        .snapshot = std::make_shared<const Snapshot>(std::move(snapshot))};
  writer_.post(
      [this, checkpoint = std::move(checkpoint), mode]() mutable {
        checkpoint.outputs = outputs_.mark();
        if (mode == SaveMode::kAtOnce) {
          store_.save_untested(checkpoint);
          session_.client.set_checkpoint_step(checkpoint.step());
        }
        checker_.replace([this, checkpoint] { test_and_save(checkpoint); });
      },
      bytes);
}

void Recorder::test_and_save(const Checkpoint& checkpoint) {
  if (newest_tested_ && newest_tested_->step() == checkpoint.step()) {
    return;
  }
  test_checkpoint(session_, settings_, tester_, checkpoint);
  store_.save_tested(checkpoint);
  newest_tested_ = checkpoint;
  session_.client.set_checkpoint_step(checkpoint.step());
  session_.client.count_activity();
  session_.log.say("Checkpoint completed at step {}", checkpoint.step());
}

void Recorder::check() {
  writer_.check();
  checker_.check();
}

void Recorder::wait_for_disk() {
  writer_.drain();
  checker_.check();
}

std::optional<Checkpoint> Recorder::finish() {
  writer_.drain();
  checker_.drain();
  return newest_tested_;
}

}  // namespace pleat::core
