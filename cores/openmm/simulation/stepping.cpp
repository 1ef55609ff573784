#include "stepping.h"

#include <algorithm>
#include <cmath>

#include "platform/autotuner.h"

namespace pleat::core {
namespace {

using namespace std::chrono_literals;
using coreapi::Phase;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Short enough for a prompt stop; long enough that the gaps cost nothing.
constexpr Seconds kSlice = 100ms;
/// About two frames of a desktop.
constexpr Seconds kThrottledSlice = 30ms;
/// The GPU waits while a native checkpoint is copied out, and a portable one serves nearly as well after a
/// crash. So routine snapshots have one only if it is small, or they are far apart.
constexpr std::size_t kSmallNativeBytes = 4 << 20;
constexpr double kNativeBytesPerSecond = 1 << 20;
/// The reported speed follows a change within about this time.
constexpr Seconds kSpeedMemory = 20s;

/// Simulated time over wall time.
struct Speed {
  double ps = 0;
  Seconds wall{};

  double ns_per_day() const { return wall > 0s ? ps / 1000 * (24h / wall) : 0; }
};

/// Adds the time that `work` takes to `total`.
template <typename Work>
auto timed(Seconds& total, const Work& work) {
  const Clock::time_point began = Clock::now();
  const auto stop = [began](Seconds* sum) { *sum += Clock::now() - began; };
  const std::unique_ptr<Seconds, decltype(stop)> watch(&total, stop);
  return work();
}

class Stepper {
 public:
  Stepper(const Session& session, const unitfile::Settings& settings, Simulation& simulation,
          const Outputs& outputs, Recorder& recorder, Autotuner& trial)
      : session_(session),
        settings_(settings),
        simulation_(simulation),
        outputs_(outputs),
        recorder_(recorder),
        autotuner_(trial),
        saved_step_(simulation.step()) {}

  bool run() {
    log_progress(session_.log, simulation_.step(), settings_.steps);
    if (simulation_.step() == 0) {
      record_frame();
    }
    while (simulation_.step() < settings_.steps) {
      recorder_.check();
      session_.log.check();
      const Orders orders = session_.client.take_orders();
      if (orders.stop || orders.checkpoint) {
        save(Recorder::SaveMode::kAtOnce);
      }
      if (orders.stop) {
        return false;
      }
      enter(orders.hold ? Phase::kHeld : Phase::kStepping);
      if (orders.hold) {
        session_.client.rest(1s);
      } else {
        run_slice(orders.percent);
      }
    }
    save(Recorder::SaveMode::kAtOnce);
    session_.log.say(
        "Stepped for {:.1f} s; stood still {:.2f} s for frames, {:.2f} s for checkpoints, {:.2f} s for the "
        "disk",
        average_.wall.count(), on_frames_.count(), on_snapshots_.count(), on_disk_.count());
    return true;
  }

 private:
  void enter(Phase phase) {
    if (std::exchange(phase_, phase) != phase) {
      session_.client.enter(phase);
    }
  }

  /// The next step at which something other than stepping is to be done.
  std::int64_t next_event() const {
    const std::int64_t step = simulation_.step();
    const std::int64_t next_percent = ((step * 100 / settings_.steps + 1) * settings_.steps + 99) / 100;
    return std::min({next_percent, outputs_.next_step(step), next_due(step, settings_.checkpoint_interval)});
  }

  void run_slice(int percent) {
    const std::int64_t before = simulation_.step();
    const std::int64_t steps =
        std::min({slice_steps_, next_event() - before, autotuner_.steps_left_in_turn()});
    const Clock::time_point began = Clock::now();
    simulation_.advance(static_cast<int>(steps));
    if (percent < 100) {
      simulation_.wait_for_device();
    }
    const Seconds busy = Clock::now() - began;
    // A short slice may only have filled the device's queue, so it says little about the speed.
    const double fitting = static_cast<double>(steps) *
                           ((percent < 100 ? kThrottledSlice : kSlice) / std::max<Seconds>(busy, 1us));
    slice_steps_ = std::clamp<std::int64_t>(std::llround(fitting), 1, std::max(slice_steps_, 2 * steps));

    const std::int64_t step = simulation_.step();
    record_frame();
    if (step * 100 / settings_.steps > before * 100 / settings_.steps) {
      log_progress(session_.log, step, settings_.steps);
    }
    if (step < settings_.steps) {
      autotuner_.after_slice(steps, busy);
      if (is_due(step, settings_.checkpoint_interval) || checkpoint_is_overdue()) {
        save(Recorder::SaveMode::kAfterTest);
      }
      if (percent < 100) {
        session_.client.rest(busy * (100 - percent) / percent);
      }
    }
    measure(steps, Clock::now() - began);
  }

  void measure(std::int64_t steps, Seconds wall) {
    const double ps = static_cast<double>(steps) * simulation_.step_ps();
    const double kept = std::max(0.0, 1 - wall / kSpeedMemory);
    average_ = {average_.ps + ps, average_.wall + wall};
    recent_ = {recent_.ps * kept + ps, recent_.wall * kept + wall};
    session_.client.advance(simulation_.step(), recent_.ns_per_day());
  }

  bool checkpoint_is_overdue() const {
    const double minutes = session_.launch.checkpoint_minutes;
    return minutes > 0 && average_.wall - wall_at_snapshot_ >= minutes * 60s;
  }

  void record_frame() {
    if (const int types = outputs_.needs(simulation_.step()); types != 0) {
      Frame frame{timed(on_frames_, [&] { return simulation_.state(types); })};
      if ((types & OpenMM::State::Parameters) != 0) {
        frame.integrator_globals = simulation_.integrator_globals();
      }
      if (simulation_.step() > 0 && is_due(simulation_.step(), settings_.energies.interval)) {
        frame.energies = timed(on_frames_, [&] { return simulation_.energies(settings_.energies); });
      }
      timed(on_disk_, [&] { recorder_.record(std::move(frame)); });
    }
  }

  void save(Recorder::SaveMode mode) {
    if (simulation_.step() == saved_step_) {
      return;
    }
    if (mode == Recorder::SaveMode::kAtOnce) {
      saved_step_ = simulation_.step();
    }
    const Seconds since = average_.wall - std::exchange(wall_at_snapshot_, average_.wall);
    const bool affordable = native_bytes_ <= kSmallNativeBytes ||
                            static_cast<double>(native_bytes_) <= since.count() * kNativeBytesPerSecond;
    const auto native = mode == Recorder::SaveMode::kAtOnce || affordable ? Simulation::Native::kWith
                                                                          : Simulation::Native::kWithout;
    Snapshot snapshot = timed(on_snapshots_, [&] { return simulation_.snapshot(native); });
    native_bytes_ = std::max(native_bytes_, snapshot.native.size());
    const coreapi::Opened& identity = simulation_.identity();
    const Provenance made{identity.platform, identity.device_name, identity.precision, average_.ns_per_day(),
                          kernels_of(identity)};
    timed(on_disk_, [&] { recorder_.save(std::move(snapshot), made, mode); });
  }

  const Session& session_;
  const unitfile::Settings& settings_;
  Simulation& simulation_;
  const Outputs& outputs_;
  Recorder& recorder_;
  Autotuner& autotuner_;
  Phase phase_ = Phase::kTesting;
  std::int64_t slice_steps_ = 1;
  /// The last step that is on disk, or on its way there, whatever the tests say.
  std::int64_t saved_step_;
  std::size_t native_bytes_ = 0;
  Speed average_;
  Speed recent_;
  Seconds wall_at_snapshot_{};
  /// What the device has waited for.
  Seconds on_frames_{};
  Seconds on_snapshots_{};
  Seconds on_disk_{};
};

}  // namespace

bool run_steps(const Session& session, const Unit& unit, const Model& model, Simulation& simulation,
               const Outputs& outputs, Recorder& recorder) {
  Autotuner trial(session, unit, model, simulation);
  session.client.defer_stops(true);
  return Stepper(session, unit.settings, simulation, outputs, recorder, trial).run();
}

void log_progress(CoreLog& log, std::int64_t step, std::int64_t total) {
  const auto percent = static_cast<int>(step * 100 / total);
  log.say("Completed {} out of {} steps ({}%)", step, total, percent);
  log.set_percent(percent);
}

}  // namespace pleat::core
