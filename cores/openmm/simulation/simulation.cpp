#include "simulation.h"

#include <sstream>

#include <openmm/Context.h>
#include <openmm/CustomIntegrator.h>
#include <openmm/LocalEnergyMinimizer.h>
#include <openmm/VariableVerletIntegrator.h>

#include "pleat/base/text.h"

#include "barostats.h"
#include "fastpath/support.h"
#include "process/fault.h"
#include "state_loading.h"
#include "virtual_sites.h"

namespace pleat::core {
namespace {

using OpenMM::State;

constexpr int kCarryoverVersion = 1;

std::string native_tag(const Target& target, const unitfile::Dynamics& dynamics) {
  const coreapi::Opened& identity = target.identity;
  const auto threads = target.properties.find("Threads");
  return join({identity.platform, identity.device_name, identity.uuid, identity.pci, identity.precision,
               threads == target.properties.end() ? "" : threads->second,
               OpenMM::Platform::getOpenMMVersion()},
              "|") +
         (identity.fast_path ? "|fast" : "") + (dynamics.member.empty() ? "" : "|member");
}

class IterationReporter : public OpenMM::MinimizationReporter {
 public:
  explicit IterationReporter(const std::function<void(int, double)>& report) : report_(report) {}

  bool report(int /*iteration*/, const std::vector<double>& /*x*/, const std::vector<double>& /*gradient*/,
              std::map<std::string, double>& values) override {
    // OpenMM's own count starts again each time that it tightens the constraints.
    report_(++count_, values["system energy"]);
    return false;
  }

 private:
  const std::function<void(int, double)>& report_;
  int count_ = 0;
};

}  // namespace

template <typename Call>
auto Simulation::guarded(Call call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    failed_ = true;
    throw;
  } catch (const fast::Unsupported& error) {
    throw Unsupported(step_, printable(error.what(), 500));
  } catch (const std::exception& error) {
    failed_ = true;
    throw BadState(step_, printable(trim(error.what()), 500));
  }
}

Simulation::Simulation(const Model& model, const Target& target)
    : target_(target),
      native_tag_(native_tag(target, model.dynamics())),
      changes_step_(model.dynamics().changes_step) {
  guarded([&] {
    // If the context fails half-made, the integrator may point into it and cannot be destroyed.
    OpenMM::Integrator* integrator = model.make_integrator().release();
    context_ = std::make_unique<OpenMM::Context>(model.system(), *integrator, *target.platform,
                                                 target.all_properties());
    integrator_.reset(integrator);
    const std::string& platform = target.identity.platform;
    if ((platform == "CPU" || platform == "Reference") && model.dynamics().assigned.contains("x")) {
      keep_virtual_sites_placed(*context_);
    }
  });
}

Simulation::~Simulation() {
  // After a driver's error, OpenMM's destructors throw in turn, which would end the process.
  if (failed_) {
    std::ignore = context_.release();
    std::ignore = integrator_.release();
  }
}

double Simulation::step_ps() const {
  return integrator_->getStepSize();
}

std::vector<std::string> Simulation::set_state(const Snapshot& snapshot, std::int64_t step) {
  step_ = step;
  return guarded([&] {
    std::vector<std::string> unknown = load_state(*context_, snapshot);
    context_->setStepCount(step);
    take_carryover(snapshot.carryover);
    return unknown;
  });
}

void Simulation::set_positions(const std::vector<OpenMM::Vec3>& positions) {
  guarded([&] { context_->setPositions(positions); });
}

bool Simulation::restore(const Snapshot& snapshot) {
  set_state(snapshot, snapshot.step());
  if (snapshot.native_tag != native_tag_) {
    return false;
  }
  try {
    std::istringstream native(snapshot.native);
    context_->loadCheckpoint(native);
    return true;
  } catch (const OpenMM::OpenMMException&) {
    set_state(snapshot, snapshot.step());
    return false;
  }
}

Node Simulation::carryover() {
  Node node;
  node.setName(unitfile::kCarryoverElement);
  node.setIntProperty("version", kCarryoverVersion);
  const bool is_custom = dynamic_cast<const OpenMM::CustomIntegrator*>(integrator_.get()) != nullptr;
  if (changes_step_ && (is_custom || state_step_ps_ != 0)) {
    node.setDoubleProperty("stepSize", is_custom ? step_ps() : state_step_ps_);
  }
  guarded([&] { save_barostats(*context_, node); });
  return node;
}

void Simulation::take_carryover(const Node& saved) {
  state_step_ps_ = 0;
  if (saved.getIntProperty("version", 0) != kCarryoverVersion) {
    return;
  }
  if (changes_step_ && saved.hasProperty("stepSize")) {
    state_step_ps_ = saved.getDoubleProperty("stepSize");
    integrator_->setStepSize(state_step_ps_);
  }
  restore_barostats(*context_, saved);
}

/// Variable leapfrog accelerates over half of the last step and half of the next. A context knows only the
/// last step that it made itself, and cannot be told another, so the difference is made up here.
void Simulation::complete_leapfrog() {
  if (state_step_ps_ == context_step_ps_ ||
      dynamic_cast<const OpenMM::VariableVerletIntegrator*>(integrator_.get()) == nullptr) {
    return;
  }
  const State now =
      context_->getState(State::Velocities | State::Forces, false, integrator_->getIntegrationForceGroups());
  std::vector<OpenMM::Vec3> velocities = now.getVelocities();
  for (int atom = 0; atom < std::ssize(velocities); ++atom) {
    if (const double mass = context_->getSystem().getParticleMass(atom); mass > 0) {
      velocities[atom] += now.getForces()[atom] * ((state_step_ps_ - context_step_ps_) / 2 / mass);
    }
  }
  context_->setVelocities(velocities);
}

void Simulation::place_virtual_sites() {
  guarded([&] { context_->computeVirtualSites(); });
}

void Simulation::draw_velocities(double kelvin, int seed) {
  guarded([&] { context_->setVelocitiesToTemperature(kelvin, seed); });
}

void Simulation::minimize(const unitfile::Minimization& settings,
                          const std::function<void(int, double)>& report) {
  IterationReporter reporter(report);
  guarded([&] {
    OpenMM::LocalEnergyMinimizer::minimize(*context_, settings.tolerance, settings.max_iterations, &reporter);
  });
}

void Simulation::advance(int steps) {
  // First, so that a failure is placed at the end of these steps: only a checkpoint from there on is past it.
  step_ += steps;
  guarded([&] { changes_step_ ? make_uneven_steps(steps) : integrator_->step(steps); });
}

/// The clock is kept here. On the host's platforms OpenMM does not see a CustomIntegrator's new step size in
/// time, and everywhere a variable step that reaches its maximum makes the time infinite.
void Simulation::make_uneven_steps(int steps) {
  complete_leapfrog();
  for (int made = 0; made < steps; ++made) {
    const double before = context_->getTime();
    integrator_->step(1);
    state_step_ps_ = context_step_ps_ = step_ps();
    context_->setTime(before + state_step_ps_);
  }
}

void Simulation::wait_for_device() {
  // With a neighbour list, which every periodic system has, each of OpenMM's steps already waits for the size
  // of that list. The fast path waits when it is asked for the box.
  if (identity().fast_path) {
    state(0);
  } else if (!context_->getSystem().usesPeriodicBoundaryConditions()) {
    state(State::Positions);
  }
}

void Simulation::copy_from(Simulation& source) {
  std::istringstream native(source.native_checkpoint());
  step_ = source.step_;
  const Node carried = source.carryover();
  guarded([&] {
    context_->loadCheckpoint(native);
    take_carryover(carried);
  });
}

void Simulation::move_into(Simulation& other) {
  other.copy_from(*this);
  std::swap(target_, other.target_);
  std::swap(integrator_, other.integrator_);
  std::swap(context_, other.context_);
  std::swap(context_step_ps_, other.context_step_ps_);
}

State Simulation::state(int types) {
  return guarded([&] { return context_->getState(types); });
}

Energies Simulation::energies(const unitfile::EnergySettings& settings) {
  return guarded([&] {
    const int groups = integrator_->getIntegrationForceGroups();
    const int derivatives = settings.derivatives.empty() ? 0 : State::ParameterDerivatives;
    Energies energies{context_->getState(State::Energy | State::Parameters | derivatives, false, groups)};
    for (const std::vector<double>& values : settings.states) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        context_->setParameter(settings.parameters[i], values[i]);
      }
      energies.potentials.push_back(context_->getState(State::Energy, false, groups).getPotentialEnergy());
    }
    for (const std::string& name : settings.parameters) {
      context_->setParameter(name, energies.state.getParameters().at(name));
    }
    return energies;
  });
}

std::map<std::string, double> Simulation::integrator_globals() {
  return guarded([&] {
    std::map<std::string, double> globals;
    if (const auto* custom = dynamic_cast<const OpenMM::CustomIntegrator*>(integrator_.get())) {
      for (int i = 0; i < custom->getNumGlobalVariables(); ++i) {
        globals[custom->getGlobalVariableName(i)] = custom->getGlobalVariable(i);
      }
    }
    return globals;
  });
}

Snapshot Simulation::snapshot(Native native) {
  // Reference draws random numbers to sum a CustomIntegrator's kinetic energy. They are put back, so that its
  // trajectories do not depend on when snapshots are taken.
  const bool keep_stream = identity().platform == "Reference";
  std::stringstream before;
  if (keep_stream) {
    guarded([&] { context_->createCheckpoint(before); });
  }
  Snapshot snapshot{.state = state(State::Positions | State::Velocities | State::Forces | State::Energy |
                                   State::Parameters)};
  snapshot.pme = pme_setup_of(*context_, !is_host_platform(identity().platform));
  copy_integrator(snapshot);
  snapshot.carryover = carryover();
  if (keep_stream) {
    guarded([&] { context_->loadCheckpoint(before); });
  }
  // After the forces: a GPU's checkpoint holds the charges, which are uploaded when forces are first
  // computed.
  if (native == Native::kWith) {
    snapshot.native_tag = native_tag_;
    snapshot.native = native_checkpoint();
  }
  return snapshot;
}

void Simulation::copy_integrator(Snapshot& snapshot) {
  const auto* custom = dynamic_cast<const OpenMM::CustomIntegrator*>(integrator_.get());
  if (custom == nullptr) {
    // A State shows its integrator parameters only to its serialiser.
    Node whole = encode_object("State", state(State::IntegratorParameters));
    snapshot.integrator = take_child(whole, "IntegratorParameters");
    return;
  }
  snapshot.integrator.setName("IntegratorParameters");
  OpenMM::SerializationNode& globals =
      snapshot.integrator.setIntProperty("version", 1).createChildNode("GlobalVariables");
  for (const auto& [name, value] : integrator_globals()) {
    globals.setDoubleProperty(name, value);
  }
  snapshot.integrator.createChildNode("PerDofVariables");
  for (int i = 0; i < custom->getNumPerDofVariables(); ++i) {
    PerDofVariable& variable = snapshot.variables.emplace_back(custom->getPerDofVariableName(i));
    guarded([&] { custom->getPerDofVariable(i, variable.values); });
  }
}

std::string Simulation::native_checkpoint() {
  std::ostringstream native;
  guarded([&] { context_->createCheckpoint(native); });
  return std::move(native).str();
}

std::vector<std::vector<int>> Simulation::molecules() {
  return guarded([&] { return context_->getMolecules(); });
}

}  // namespace pleat::core
