#include "state_tester.h"

#include <algorithm>
#include <cmath>

#include <openmm/Context.h>
#include <openmm/CustomIntegrator.h>
#include <openmm/CustomNonbondedForce.h>
#include <openmm/LangevinMiddleIntegrator.h>
#include <openmm/VerletIntegrator.h>
#include <openmm/VirtualSite.h>

#include "pleat/base/text.h"

#include "host_pair_table.h"
#include "platform/plugins.h"
#include "process/fault.h"

namespace pleat::core {
namespace {

using OpenMM::State;
using OpenMM::Vec3;

// Folding@home's limits, for one component.
constexpr double kMaxVelocity = 17.47;
constexpr double kMaxForce = 50'000;
/// That velocity is 11 standard deviations for a hydrogen atom at this temperature, in kelvin.
constexpr double kUsualTemperature = 300;
/// In nm. An XTC frame cannot hold much more.
constexpr double kMaxPosition = 1e6;

template <typename Limit>
void check_vectors(const State& state, const std::vector<Vec3>& vectors, std::string_view name,
                   const Limit& limit_for) {
  for (std::size_t atom = 0; atom < vectors.size(); ++atom) {
    const double limit = limit_for(static_cast<int>(atom));
    for (int axis = 0; axis < 3; ++axis) {
      const double value = vectors[atom][axis];
      if (std::isnan(value)) {
        throw BadState(state.getStepCount(),
                       fmt::format("NaNs detected in {} (atom {})", to_lower(name), atom));
      }
      if (std::abs(value) > limit) {
        throw BadState(state.getStepCount(),
                       fmt::format("Discrepancy: {} are blowing up (atom {} has {:.6g})", name, atom, value));
      }
    }
  }
}

/// Hotter and lighter particles than usual are allowed as many standard deviations.
double velocity_limit(double kelvin, double mass) {
  return kMaxVelocity * std::sqrt(std::max(1.0, kelvin / kUsualTemperature / (mass > 0 ? mass : 1)));
}

void check_moving(const OpenMM::System& system, const State& state) {
  int components = 0;
  int still = 0;
  for (int atom = 0; atom < system.getNumParticles(); ++atom) {
    for (int axis = 0; axis < 3 && system.getParticleMass(atom) > 0; ++axis) {
      ++components;
      still += state.getVelocities()[atom][axis] == 0 ? 1 : 0;
    }
  }
  if (still > components / 2) {
    throw BadState(state.getStepCount(), "Discrepancy: More than half of all velocities are 0");
  }
}

/// A system without constraints, which can take half a minute to set up and do not change the forces, and
/// without barostats and thermostats, which would reseed a generator that all contexts share. It borrows most
/// forces, since copying them takes seconds; a System deletes what it holds, so this one is never destroyed.
const OpenMM::System& borrow_forces(const OpenMM::System& whole, const PmeSetup& pme, Judge judge) {
  auto& part = *new OpenMM::System();
  Vec3 a, b, c;
  whole.getDefaultPeriodicBoxVectors(a, b, c);
  part.setDefaultPeriodicBoxVectors(a, b, c);
  for (int atom = 0; atom < whole.getNumParticles(); ++atom) {
    part.addParticle(whole.getParticleMass(atom));
  }
  for (int atom = 0; atom < whole.getNumParticles(); ++atom) {
    if (whole.isVirtualSite(atom)) {
      part.setVirtualSite(atom, const_cast<OpenMM::VirtualSite*>(&whole.getVirtualSite(atom)));
    }
  }
  for (int i = 0, grids = 0; i < whole.getNumForces(); ++i) {
    const OpenMM::Force& force = whole.getForce(i);
    if (const OpenMM::NonbondedForce* nonbonded = with_pme(force)) {
      auto* pinned = new OpenMM::NonbondedForce(*nonbonded);
      part.addForce(pinned);
      pin_pme(*pinned, pme, grids++);
    } else if (auto quicker = judge == Judge::kQuick ? quicken_pair_table(force) : nullptr) {
      part.addForce(quicker.release());
    } else if (!only_acts_between_steps(force)) {
      part.addForce(const_cast<OpenMM::Force*>(&force));
    }
  }
  return part;
}

/// A context keeps a copy of such a force, which OpenMM makes by serialising it. Its conversion of numbers to
/// text and back is not safe from two threads at once.
bool contexts_serialise_a_force(const OpenMM::System& system) {
  for (int i = 0; i < system.getNumForces(); ++i) {
    const auto* custom = dynamic_cast<const OpenMM::CustomNonbondedForce*>(&system.getForce(i));
    if (custom != nullptr && custom->getUseLongRangeCorrection() && custom->getNumGlobalParameters() > 0) {
      return true;
    }
  }
  return false;
}

std::optional<double> velocity_shift_ps(const OpenMM::Integrator& integrator) {
  if (dynamic_cast<const OpenMM::VerletIntegrator*>(&integrator) != nullptr) {
    return integrator.getStepSize() / 2;
  }
  const auto* custom = dynamic_cast<const OpenMM::CustomIntegrator*>(&integrator);
  if (dynamic_cast<const OpenMM::LangevinMiddleIntegrator*>(&integrator) != nullptr ||
      (custom != nullptr && custom->getKineticEnergyExpression() == "m*v*v/2")) {
    return 0;
  }
  return std::nullopt;
}

/// Removes the motion along every constraint, by sweeping over them until little changes. False if it does
/// not settle.
bool constrain_velocities(const OpenMM::System& system, const std::vector<Vec3>& positions,
                          std::vector<Vec3>& velocities) {
  constexpr int kMaxSweeps = 500;
  constexpr double kSettledEnergy = 1e-4;
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    double removed = 0;
    for (int i = 0; i < system.getNumConstraints(); ++i) {
      int first = 0;
      int second = 0;
      double distance = 0;
      system.getConstraintParameters(i, first, second, distance);
      const double first_mass = system.getParticleMass(first);
      const double second_mass = system.getParticleMass(second);
      if (first_mass == 0 || second_mass == 0) {
        continue;
      }
      const Vec3 bond = positions[first] - positions[second];
      const double closing = bond.dot(velocities[first] - velocities[second]);
      const double impulse = closing / (bond.dot(bond) * (1 / first_mass + 1 / second_mass));
      velocities[first] -= bond * (impulse / first_mass);
      velocities[second] += bond * (impulse / second_mass);
      removed += impulse * closing / 2;
    }
    if (removed < kSettledEnergy) {
      return true;
    }
  }
  return false;
}

/// Over atoms, of the length of the difference between the two forces.
double force_rmse(const std::vector<Vec3>& left, const std::vector<Vec3>& right) {
  double sum = 0;
  for (std::size_t atom = 0; atom < left.size(); ++atom) {
    const Vec3 difference = left[atom] - right[atom];
    sum += difference.dot(difference);
  }
  return std::sqrt(sum / static_cast<double>(left.size()));
}

}  // namespace

void StateTester::check_plausible(const State& state) const {
  if (holds(state, State::Positions)) {
    check_vectors(state, state.getPositions(), "Positions", [](int) { return kMaxPosition; });
  }
  if (holds(state, State::Velocities)) {
    check_vectors(state, state.getVelocities(), "Velocities", [&](int atom) {
      return temperature_ ? velocity_limit(*temperature_, system_.getParticleMass(atom))
                          : std::numeric_limits<double>::max();
    });
    // A unit may start from rest.
    if (temperature_ && state.getStepCount() > 0) {
      check_moving(system_, state);
    }
  }
  if (holds(state, State::Forces)) {
    check_vectors(state, state.getForces(), "Forces", [](int) { return kMaxForce; });
  }
  const double energy =
      holds(state, State::Energy) ? state.getPotentialEnergy() + state.getKineticEnergy() : 0;
  if (!std::isfinite(energy + state.getTime() + state.getPeriodicBoxVolume())) {
    throw BadState(state.getStepCount(), "NaNs detected in the energy, the time or the box");
  }
}

class StateTester::Evaluator {
 public:
  Evaluator(const OpenMM::System& system, const PmeSetup& pme, Judge judge)
      : pme_(pme),
        context_(borrow_forces(system, pme, judge), integrator_,
                 *find_platform(judge == Judge::kQuick ? "CPU" : "Reference"),
                 judge == Judge::kQuick ? Properties{{"Threads", "1"}} : Properties{}) {}

  const PmeSetup& pme() const { return pme_; }
  const std::string& platform() const { return context_.getPlatform().getName(); }

  State evaluate(const State& state) {
    Vec3 a, b, c;
    state.getPeriodicBoxVectors(a, b, c);
    context_.setPeriodicBoxVectors(a, b, c);
    context_.setPositions(state.getPositions());
    for (const auto& [name, value] : state.getParameters()) {
      if (context_.getParameters().contains(name)) {
        context_.setParameter(name, value);
      }
    }
    return context_.getState(State::Forces | State::Energy);
  }

 private:
  using Properties = std::map<std::string, std::string>;

  PmeSetup pme_;
  OpenMM::VerletIntegrator integrator_{0.001};
  OpenMM::Context context_;
};

StateTester::StateTester(const Model& model, Tolerances tolerances)
    : system_(model.system()), tolerances_(tolerances) {
  if (model.dynamics().has_inertia) {
    temperature_ =
        std::max(kUsualTemperature, model.hottest_bath() + model.dynamics().zero_point_temperature);
    velocity_shift_ps_ = velocity_shift_ps(*model.make_integrator());
  }
  preparing_ = std::async(std::launch::async, [this] { prepare_cpu(likely_pme_setup(system_)); });
  if (contexts_serialise_a_force(system_)) {
    wait_until_ready();
  }
}

void StateTester::prepare_cpu(const PmeSetup& pme) {
  try {
    cpu_ = nullptr;
    cpu_ = std::make_unique<Evaluator>(system_, pme, Judge::kQuick);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Reference then does the work, or reports the same error.
  }
}

StateTester::~StateTester() = default;

void StateTester::wait_until_ready() {
  if (preparing_.valid()) {
    preparing_.get();
  }
}

Deviation StateTester::test(const Snapshot& snapshot, Judge judge) {
  const State& state = snapshot.state;
  check_plausible(state);
  wait_until_ready();
  if (cpu_ && judge == Judge::kQuick && cpu_->pme() != snapshot.pme) {
    prepare_cpu(snapshot.pme);
  }
  if (cpu_ && judge == Judge::kQuick) {
    try {
      return compare(state, *cpu_);
    } catch (const BadState&) {
      // The CPU platform rounds to single precision, so on a large system the error may be its own.
      judge = Judge::kReference;
    }
  }
  try {
    if (!reference_ || reference_->pme() != snapshot.pme) {
      reference_ = std::make_unique<Evaluator>(system_, snapshot.pme, Judge::kReference);
    }
  } catch (const OpenMM::OpenMMException& error) {
    throw BadState(state.getStepCount(), printable(error.what(), 500));
  }
  return compare(state, *reference_);
}

Deviation StateTester::compare(const State& state, Evaluator& evaluator) const {
  State host;
  try {
    host = evaluator.evaluate(state);
  } catch (const OpenMM::OpenMMException& error) {
    throw BadState(state.getStepCount(), printable(error.what(), 500));
  }
  const Deviation deviation{force_rmse(host.getForces(), state.getForces()),
                            std::abs(host.getPotentialEnergy() - state.getPotentialEnergy()),
                            evaluator.platform()};
  const auto require = [&](double error, double tolerance, std::string_view what, std::string_view joint) {
    if (!(error <= tolerance)) {
      throw WrongAnswer(state.getStepCount(),
                        fmt::format("{} error of {:.6g}{} threshold of {}", what, error, joint, tolerance));
    }
  };
  require(deviation.force_rmse, tolerances_.force, "Force RMSE", " with");
  require(deviation.potential_energy, tolerances_.energy, "Potential energy", ",");
  if (const std::optional<double> kinetic = kinetic_energy(state)) {
    require(std::abs(*kinetic - state.getKineticEnergy()), tolerances_.energy, "Kinetic energy", ",");
  }
  return deviation;
}

std::optional<double> StateTester::kinetic_energy(const State& state) const {
  if (!velocity_shift_ps_) {
    return std::nullopt;
  }
  std::vector<Vec3> velocities = state.getVelocities();
  if (*velocity_shift_ps_ != 0) {
    for (int atom = 0; atom < system_.getNumParticles(); ++atom) {
      if (const double mass = system_.getParticleMass(atom); mass > 0) {
        velocities[atom] += state.getForces()[atom] * (*velocity_shift_ps_ / mass);
      }
    }
    if (!constrain_velocities(system_, state.getPositions(), velocities)) {
      return std::nullopt;
    }
  }
  double energy = 0;
  for (int atom = 0; atom < system_.getNumParticles(); ++atom) {
    energy += system_.getParticleMass(atom) * velocities[atom].dot(velocities[atom]) / 2;
  }
  return energy;
}

}  // namespace pleat::core
