#include "start.h"

#include <algorithm>
#include <cmath>

#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/review.h"

#include "input/state_file.h"
#include "output/outputs.h"
#include "platform/tuning.h"

namespace pleat::core {
namespace {

using coreapi::Phase;
using OpenMM::State;

/// Enough to launch every kernel of an ordinary step.
constexpr std::int64_t kTrialSteps = 10;

/// Nothing if the state's own velocities are used.
std::optional<double> choose_velocity_temperature(const coreapi::Launch& launch, const Unit& unit,
                                                  const State& state) {
  if (unit.description.velocity_temperature || !unit.dynamics.has_inertia) {
    return unit.description.velocity_temperature;
  }
  // A server gives a temperature unless it wants the velocities kept.
  const bool keeps = launch.keep_velocities || launch.inputs.empty();
  if (holds(state, State::Velocities) &&
      (keeps ||
       std::ranges::any_of(state.getVelocities(), [](const auto& v) { return v != OpenMM::Vec3(); }))) {
    return std::nullopt;
  }
  const std::string name = unit.inputs.state.filename().string();
  if (launch.keep_velocities) {
    throw Error("{} has no velocities to keep. Leave out --keep-velocities", name);
  }
  const unitfile::Review review = unitfile::review_inputs(unit.inputs, unitfile::SavedValues::kKeep);
  if (!review.temperature) {
    throw Error("{} {}, and {} to take a temperature from. Give one with --temperature KELVIN{}", name,
                holds(state, State::Velocities) ? "is at rest" : "has no velocities",
                review.dynamics.temperatures.empty() ? "there is no thermostat or barostat"
                                                     : "there is more than one thermostat",
                holds(state, State::Velocities) ? ", or start from rest with --keep-velocities" : "");
  }
  return review.temperature;
}

void rewind_outputs(const fs::path& folder, const Unit& unit, const std::optional<Checkpoint>& checkpoint) {
  if (checkpoint) {
    for (const OutputMark& mark : checkpoint->outputs) {
      OutputFile(folder / mark.name).truncate(mark.length);
    }
    // A checkpoint of format 1 came before any stretch was noted.
    if (std::ranges::count(checkpoint->outputs, unitfile::kStretchesFile, &OutputMark::name) == 0) {
      fs::remove(folder / unitfile::kStretchesFile);
    }
    return;
  }
  for (const std::string& name : output_names(unit.settings)) {
    fs::remove(folder / name);
    if (!unit.resume_folder.empty() && fs::exists(unit.resume_folder / name)) {
      InputFile handed_back(unit.resume_folder / name);
      OutputFile copy(folder / name);
      copy_stream(handed_back, copy);
    }
  }
}

/// For forces that were computed on some other PME grid, which moves their lengths less than the vectors.
double magnitude_rmse(const std::vector<OpenMM::Vec3>& left, const std::vector<OpenMM::Vec3>& right) {
  double sum = 0;
  for (std::size_t atom = 0; atom < left.size(); ++atom) {
    sum += std::pow(std::sqrt(left[atom].dot(left[atom])) - std::sqrt(right[atom].dot(right[atom])), 2);
  }
  return std::sqrt(sum / static_cast<double>(left.size()));
}

/// Puts a new simulation where the launch starts, and tests it there.
class StartProof {
 public:
  StartProof(const Session& session, const Unit& unit, const Model& model, const Start& start,
             const PlatformOptions& options, StateTester& tester)
      : session_(session), unit_(unit), model_(model), start_(start), options_(options), tester_(tester) {}

  void operator()(Simulation& simulation, Judge judge) const {
    load(simulation);
    session_.client.enter(Phase::kTesting);
    const Snapshot initial = simulation.snapshot();
    const Deviation deviation = tester_.test(initial, judge);
    if (start_.step == 0 && !minimizes()) {
      compare_with_stored(initial.state);
    }
    session_.client.count_activity();
    if (needs_trial(simulation)) {
      simulation.advance(static_cast<int>(std::min(kTrialSteps, unit_.settings.steps - start_.step)));
      tester_.test(simulation.snapshot(Simulation::Native::kWithout), judge);
      if (unit_.settings.energies.interval > 0) {
        // So that a platform that cannot compute them is passed over now.
        simulation.energies(unit_.settings.energies);
      }
      simulation.restore(initial);
    }
    session_.log.say("  Initial potential energy: {:.10g} kJ/mol", initial.state.getPotentialEnergy());
    session_.log.say("  Initial kinetic energy: {:.10g} kJ/mol", initial.state.getKineticEnergy());
    session_.log.note("  Against the host: force RMSE {:.4g} kJ/mol/nm, energy error {:.4g} kJ/mol, on {}",
                      deviation.force_rmse, deviation.potential_energy, deviation.platform);
  }

 private:
  /// The CPU makes the trial steps only to be compared with a GPU that failed them.
  bool needs_trial(const Simulation& simulation) const {
    const std::string& platform = simulation.identity().platform;
    return !is_host_platform(platform) || platform_order(session_, options_).back() != platform;
  }

  void load(Simulation& simulation) const {
    if (start_.checkpoint) {
      const bool native = simulation.restore(*start_.checkpoint->snapshot);
      session_.log.say("  Resuming at step {} from the {} checkpoint made on {}{}", start_.step,
                       native ? "native" : "portable", start_.checkpoint->provenance.platform,
                       start_.checkpoint->provenance.is_fast() ? " by the fast path" : "");
      return;
    }
    for (const std::string& name : simulation.set_state(start_.saved, start_.step)) {
      session_.log.say("  Skipping {} in state.xml, since neither the system nor the integrator has it",
                       printable(name, 80));
    }
    if (start_.step > 0) {
      session_.log.say("  Resuming at step {} from the state that another client handed back", start_.step);
      return;
    }
    simulation.place_virtual_sites();
    if (minimizes()) {
      minimize(simulation);
    }
    if (const std::optional<double> kelvin = start_.velocity_temperature) {
      session_.log.say("  Drawing velocities at {:.6g} K", *kelvin);
      simulation.draw_velocities(*kelvin, derive_seed(unit_, "velocities"));
    }
  }

  /// Every generation has the same core.xml, and to minimise a later one would quench its trajectory.
  bool minimizes() const {
    return unit_.settings.minimization.enabled && unit_.description.coordinates.gen == 0;
  }

  void minimize(Simulation& simulation) const {
    if (simulation.identity().fast_path) {
      // Only OpenMM's own kernels have a minimiser.
      Simulation stock(model_, find_target(session_, "CUDA", {unit_.settings.precision}));
      stock.set_state(start_.saved, 0);
      stock.place_virtual_sites();
      minimize(stock);
      simulation.set_positions(stock.state(State::Positions).getPositions());
      return;
    }
    const unitfile::Minimization& settings = unit_.settings.minimization;
    session_.client.enter(Phase::kMinimizing);
    session_.log.say("  Minimizing the energy to a tolerance of {} kJ/mol/nm", settings.tolerance);
    simulation.minimize(settings, [&](int iteration, double energy) {
      session_.client.count_activity();
      if (is_due(iteration, settings.report_interval)) {
        session_.log.note("  Minimizer iteration {}: {:.10g} kJ/mol", iteration, energy);
      }
    });
  }

  /// Other forces mean that the state was made for another system. Other energies need not: OpenMM has
  /// changed what it counts in them over the years.
  void compare_with_stored(const State& computed) const {
    const State& stored = start_.saved.state;
    const unitfile::Settings& settings = unit_.settings;
    if (holds(stored, State::Forces)) {
      if (const double error = magnitude_rmse(stored.getForces(), computed.getForces());
          !(error <= settings.force_tolerance)) {
        throw BadState(
            0, fmt::format("Force RMSE error of {:.6g} with threshold of {} against the forces stored "
                           "in state.xml",
                           error, settings.force_tolerance));
      }
    }
    const auto warn = [&](std::string_view kind, double then, double now) {
      if (!(std::abs(then - now) <= settings.energy_tolerance)) {
        session_.log.say("WARNING: The {} energy stored in state.xml is stale: it differs by {:.6g} kJ/mol",
                         kind, then - now);
      }
    };
    if (holds(stored, State::Energy)) {
      warn("potential", stored.getPotentialEnergy(), computed.getPotentialEnergy());
      if (!start_.velocity_temperature) {
        warn("kinetic", stored.getKineticEnergy(), computed.getKineticEnergy());
      }
    }
  }

  const Session& session_;
  const Unit& unit_;
  const Model& model_;
  const Start& start_;
  const PlatformOptions& options_;
  StateTester& tester_;
};

}  // namespace

Start prepare_start(const Session& session, const Unit& unit, int atoms,
                    std::optional<Checkpoint> checkpoint) {
  Start start{std::move(checkpoint)};
  if (start.checkpoint) {
    start.step = start.checkpoint->step();
  } else if (unit.resume_folder.empty()) {
    blaming_unit([&] {
      start.saved = read_state(unit.inputs.state, atoms);
      start.velocity_temperature = choose_velocity_temperature(session.launch, unit, start.saved.state);
    });
  } else {
    const fs::path file = unit.resume_folder.parent_path() / unitfile::kResumeStateFile;
    start.saved = blaming_unit([&] { return read_state(file, atoms); });
    start.step = start.saved.step();
    if (start.step <= 0 || start.step >= unit.settings.steps) {
      throw_bad_unit(fmt::format("{} is at step {}, which is not inside a unit of {} steps",
                                 unitfile::kResumeStateFile, start.step, unit.settings.steps));
    }
  }
  rewind_outputs(session.work_folder(), unit, start.checkpoint);
  return start;
}

std::unique_ptr<Simulation> start_simulation(const Session& session, const Unit& unit, const Model& model,
                                             const Start& start, StateTester& tester,
                                             FastPathRecord& fast_path) {
  const PlatformOptions options{
      unit.settings.precision,
      [&](const coreapi::Opened& device) { return TuningMemory(session, unit, device).tuning(); },
      unit.description.platforms};
  const FastPathChoice choice =
      choose_fast_path(session, fast_path, start.step, unit.settings.disable_fast_path);
  return open_simulation(session, model, options, tester,
                         StartProof(session, unit, model, start, options, tester), &choice);
}

}  // namespace pleat::core
