// The life of a unit within one launch.
#include "output/results.h"
#include "process/tasks.h"
#include "stepping.h"

namespace pleat::core {
namespace {

using coreapi::Outcome;
using coreapi::Phase;

class Fold {
 public:
  Fold(const Session& session, Unit& unit)
      : session_(session),
        unit_(unit),
        store_(session.work_folder(), unit.fingerprint,
               session.launch.keep_outputs ? ChangedOutputs::kKeep : ChangedOutputs::kFoldAgain, session.log),
        fast_path_(session) {}

  Ending run() {
    std::optional<Checkpoint> checkpoint = store_.load_tested();
    std::optional<Checkpoint> untested = store_.load_untested();
    if (is_last(checkpoint)) {
      session_.log.say("The unit is already finished");
      return finish(*checkpoint);
    }
    fs::remove(session_.folder() / coreapi::kResultFile);
    reached_ = checkpoint ? checkpoint->step() : 0;
    model_ = load_model(session_, unit_);
    tester_.emplace(*model_, Tolerances{unit_.settings.force_tolerance, unit_.settings.energy_tolerance});
    if (untested && untested->step() > reached_) {
      const bool made_fast = untested->provenance.is_fast();
      try {
        checkpoint = promote(std::move(*untested));
      } catch (const BadState& failure) {
        if (Ending ending = count_failure(failure, made_fast); ending.verdict.outcome == Outcome::kUnstable) {
          return ending;
        }
      }
    }
    store_.discard_untested();
    return is_last(checkpoint) ? finish(*checkpoint) : go_on(std::move(checkpoint));
  }

 private:
  bool is_last(const std::optional<Checkpoint>& checkpoint) const {
    return checkpoint && checkpoint->step() == unit_.settings.steps;
  }

  Checkpoint promote(Checkpoint untested) {
    session_.client.enter(Phase::kTesting);
    test_checkpoint(session_, unit_.settings, *tester_, untested);
    store_.save_tested(untested);
    reached_ = untested.step();
    return untested;
  }

  Ending go_on(std::optional<Checkpoint> checkpoint) {
    Start start = prepare_start(session_, unit_, model_->atoms(), std::move(checkpoint));
    reached_ = start.step;
    session_.client.set_position(start.step, unit_.settings.steps);
    if (session_.launch.task == coreapi::Task::kHandBack) {
      pack_hand_back(session_, unit_, start);
      return make_ending(Outcome::kFinished);
    }
    reseed(start);
    if (session_.launch.shared) {
      // To leave in mid-kernel can hang the other clients of MPS, so from here on a stop waits for the
      // device.
      session_.client.defer_stops(true);
    }
    std::unique_ptr<Simulation> simulation;
    try {
      simulation = start_simulation(session_, unit_, *model_, start, *tester_, fast_path_);
    } catch (const BadState& failure) {
      if (start.step == 0) {
        throw_bad_unit(failure.what());
      }
      return count_failure(failure, false);
    }
    start = {};
    const bool is_fast = simulation->identity().fast_path;
    std::optional<Checkpoint> last;
    try {
      last = step_to_the_end(simulation);
    } catch (const BadState& failure) {
      return count_failure(failure, is_fast);
    }
    return finish(*last);
  }

  /// No two stretches of a unit share a random stream, and a retry never repeats the attempt that failed.
  void reseed(Start& start) {
    const int failures = store_.failures(start.step);
    const int fast_retry = FastPathRetries(session_).current(start.step);
    const std::string attempt =
        fast_retry > 0 ? fmt::format("{} fast {}", failures, fast_retry) : std::to_string(failures);
    model_->set_seed(derive_seed(unit_, fmt::format("dynamics {} {}", start.step, attempt)));
    if (failures + fast_retry > 0 && start.checkpoint) {
      const Snapshot& saved = *start.checkpoint->snapshot;
      start.checkpoint->snapshot = std::make_shared<const Snapshot>(
          Snapshot{saved.state, saved.integrator, saved.variables, saved.carryover, saved.pme});
    }
  }

  /// Returns the last checkpoint, tested. If the client stops the core first, the process ends here.
  std::optional<Checkpoint> step_to_the_end(std::unique_ptr<Simulation>& simulation) {
    Outputs outputs(session_, unit_.settings, model_->system(), simulation->molecules(), simulation->step());
    outputs.begin_stretch(simulation->step(), simulation->identity());
    Recorder recorder(session_, unit_.settings, model_->system(), outputs, store_, *tester_);
    const bool finished = run_steps(session_, unit_, *model_, *simulation, outputs, recorder);
    const std::int64_t step = simulation->step();
    if (finished) {
      session_.client.enter(Phase::kFinishing);
    }
    // The next unit, or a game, wants the GPU's memory. A CPU context stays: it shares unguarded data with
    // the tester's.
    if (!is_host_platform(simulation->identity().platform)) {
      simulation.reset();
      fast_path_.leave();
    }
    recorder.wait_for_disk();
    if (!finished) {
      session_.log.say("Checkpoint saved at step {}", step);
    }
    session_.client.defer_stops(false);
    return recorder.finish();
  }

  Ending finish(const Checkpoint& last) {
    session_.client.set_position(last.step(), unit_.settings.steps);
    session_.client.enter(Phase::kFinishing);
    session_.log.set_percent(100);
    prepare_start(session_, unit_, 0, last);
    pack_finished(session_, unit_, last);
    return make_ending(Outcome::kFinished);
  }

  Ending count_failure(const BadState& failure, bool on_fast_path) {
    session_.log.say("An exception occurred at step {}: {}", failure.step(), failure.what());
    store_.discard_untested();
    const std::string reason =
        fmt::format("the state went bad by step {}: {}", failure.step(), failure.what());
    if (session_.launch.shared) {
      session_.log.say("The GPU was shared, so this spends no retry");
      return make_ending(Outcome::kRestart, reason);
    }
    if (on_fast_path && FastPathRetries(session_).grant(failure)) {
      session_.log.say("Trying the fast path again from the last good checkpoint. This spends no retry");
      return make_ending(Outcome::kRestart, reason,
                         "Nothing needs doing: it goes on with other random numbers");
    }
    if (on_fast_path) {
      return give_up_fast_path(session_, fast_path_, failure);
    }
    const int failures = store_.add_failure(failure.step());
    if (failures <= unit_.settings.max_retries) {
      session_.log.say("Attempting to restart from last good checkpoint (retry {} of {})", failures,
                       unit_.settings.max_retries);
      return make_ending(Outcome::kRestart, reason);
    }
    const std::optional<Checkpoint> good = store_.load_tested();
    pack_failed(session_, &unit_, good ? good->step() : reached_, reason);
    store_.clear_failures();
    return make_ending(Outcome::kUnstable, reason);
  }

  const Session& session_;
  Unit& unit_;
  CheckpointStore store_;
  FastPathRecord fast_path_;
  std::unique_ptr<Model> model_;
  std::optional<StateTester> tester_;
  /// The step that this launch starts from.
  std::int64_t reached_ = 0;
};

}  // namespace

Ending work_on_unit(const Session& session) {
  // A local run keeps its result until it is clear that the inputs are the same.
  if (session.launch.inputs.empty()) {
    fs::remove(session.folder() / coreapi::kResultFile);
  }
  std::optional<Unit> unit;
  try {
    unit = open_unit(session);
    return Fold(session, *unit).run();
  } catch (const Fault& fault) {
    if (fault.ending().verdict.outcome == Outcome::kBadUnit &&
        !fs::exists(session.folder() / coreapi::kResultFile)) {
      pack_failed(session, unit ? &*unit : nullptr, 0, fault.what());
    }
    throw;
  }
}

}  // namespace pleat::core
