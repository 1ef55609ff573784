#include "model.h"

#include <sstream>

#include <openmm/AndersenThermostat.h>
#include <openmm/CMMotionRemover.h>
#include <openmm/CustomIntegrator.h>
#include <openmm/MonteCarloAnisotropicBarostat.h>
#include <openmm/MonteCarloBarostat.h>
#include <openmm/MonteCarloFlexibleBarostat.h>
#include <openmm/MonteCarloMembraneBarostat.h>
#include <openmm/NoseHooverIntegrator.h>
#include <openmm/serialization/XmlSerializer.h>

#include "pleat/archive/compression.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/unitfile/inputs.h"

#include "xml_outline.h"

namespace pleat::core {
namespace {

/// OpenMM's parser counts bytes in an int.
constexpr std::uint64_t kMaxXmlBytes = 2 * limits::kGiB - 16;
/// kJ/mol/K
constexpr double kGasConstant = 0.00831446261815324;

/// Simulation.saveState() writes this for an integrator that has no variables. One that has some refuses it,
/// so a state equilibrated with Langevin could not start a CustomIntegrator or Nose-Hoover run.
void drop_empty_integrator_parameters(std::string& state) {
  constexpr std::string_view kEmpty = "<IntegratorParameters/>";
  if (const std::size_t at = state.find(kEmpty); at != std::string::npos) {
    state.erase(at, kEmpty.size());
  }
}

/// `kind` is what the root's type must end in.
template <typename Object>
std::unique_ptr<Object> read_object(const fs::path& file, std::string_view kind) {
  std::string text = unitfile::read_input(file, kMaxXmlBytes);
  const std::string name = file.filename().string();
  if (const std::string type = root_type(text, name); !type.ends_with(kind)) {
    throw Error("{} must hold an OpenMM {}, but its root's type is '{}'", name, kind, printable(type, 80));
  }
  if constexpr (std::is_same_v<Object, OpenMM::State>) {
    drop_empty_integrator_parameters(text);
  }
  std::istringstream stream(std::move(text));
  try {
    return std::unique_ptr<Object>(OpenMM::XmlSerializer::deserialize<Object>(stream));
  } catch (const OpenMM::OpenMMException& error) {
    throw Error("OpenMM cannot read {}: {}", name, printable(error.what(), 500));
  }
}

template <typename Object>
void write_object(const fs::path& file, const Object& object, const std::string& root) {
  std::ostringstream text;
  OpenMM::XmlSerializer::serialize(&object, root, text);
  AtomicFile output(file);
  archive::Compressor compressor(output, archive::Compression::kBzip2);
  compressor.write(text.view());
  compressor.finish();
  output.commit();
}

template <typename Kind, typename Force, typename Visit>
bool visit_as(Force& force, Visit& visit) {
  auto* found = dynamic_cast<std::conditional_t<std::is_const_v<Force>, const Kind, Kind>*>(&force);
  if (found != nullptr) {
    visit(*found);
  }
  return found != nullptr;
}

/// Calls `visit` if the force is a thermostat or a barostat, and says whether it did.
template <typename Force, typename Visit>
bool visit_bath(Force& force, Visit visit) {
  return visit_as<OpenMM::AndersenThermostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloBarostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloAnisotropicBarostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloFlexibleBarostat>(force, visit) ||
         visit_as<OpenMM::MonteCarloMembraneBarostat>(force, visit);
}

/// A node keeps the first value that a property is given, so it has to be made anew. A CompoundIntegrator
/// holds its parts as children.
void seed_integrators(OpenMM::SerializationNode& node, int seed) {
  OpenMM::SerializationNode seeded;
  seeded.setName(node.getName());
  for (const auto& [name, value] : node.getProperties()) {
    seeded.setStringProperty(name, name == "randomSeed" ? std::to_string(seed) : value);
  }
  seeded.getChildren() = std::move(node.getChildren());
  node = std::move(seeded);
  for (OpenMM::SerializationNode& child : node.getChildren()) {
    if (child.hasProperty("type")) {
      seed_integrators(child, seed);
    }
  }
}

}  // namespace

std::unique_ptr<OpenMM::System> read_system(const fs::path& file) {
  std::unique_ptr<OpenMM::System> system = read_object<OpenMM::System>(file, "System");
  if (system->getNumParticles() == 0) {
    throw Error("{} has no particles", file.filename().string());
  }
  return system;
}

std::unique_ptr<OpenMM::Integrator> read_integrator(const fs::path& file) {
  return read_object<OpenMM::Integrator>(file, "Integrator");
}

OpenMM::State read_state(const fs::path& file, int atoms) {
  OpenMM::State state = *read_object<OpenMM::State>(file, "State");
  const std::size_t positions =
      (state.getDataTypes() & OpenMM::State::Positions) != 0 ? state.getPositions().size() : 0;
  if (std::cmp_not_equal(positions, atoms)) {
    throw Error("{} has {} positions, but the system has {} particles", file.filename().string(), positions,
                atoms);
  }
  return state;
}

Model::Model(std::unique_ptr<OpenMM::System> system, const OpenMM::Integrator& integrator)
    : system_(std::move(system)) {
  integrator_ = OpenMM::SerializationNode().createChildNode("Integrator", &integrator);
}

std::unique_ptr<OpenMM::Integrator> Model::make_integrator() const {
  return std::unique_ptr<OpenMM::Integrator>(integrator_.decodeObject<OpenMM::Integrator>());
}

void Model::set_seed(int seed) {
  // A context has one generator, and refuses two different seeds for it.
  seed_integrators(integrator_, seed);
  for (int i = 0; i < system_->getNumForces(); ++i) {
    visit_bath(system_->getForce(i), [&](auto& bath) { bath.setRandomNumberSeed(seed); });
  }
}

std::optional<double> Model::temperature() const {
  if (integrator_.hasProperty("temperature")) {
    return integrator_.getDoubleProperty("temperature");
  }
  const std::unique_ptr<OpenMM::Integrator> integrator = make_integrator();
  if (const auto* chains = dynamic_cast<const OpenMM::NoseHooverIntegrator*>(integrator.get());
      chains != nullptr && chains->getNumThermostats() > 0) {
    return chains->getTemperature();
  }
  if (const auto* custom = dynamic_cast<const OpenMM::CustomIntegrator*>(integrator.get())) {
    for (int i = 0; i < custom->getNumGlobalVariables(); ++i) {
      if (custom->getGlobalVariableName(i) == "kT") {
        return custom->getGlobalVariable(i) / kGasConstant;
      }
    }
  }
  std::optional<double> found;
  for (int i = 0; i < system_->getNumForces(); ++i) {
    visit_bath(system().getForce(i), [&](const auto& bath) { found = bath.getDefaultTemperature(); });
  }
  return found;
}

bool only_acts_between_steps(const OpenMM::Force& force) {
  return visit_bath(force, [](const auto&) {}) ||
         dynamic_cast<const OpenMM::CMMotionRemover*>(&force) != nullptr;
}

void write_state(const fs::path& file, const OpenMM::State& state) {
  write_object(file, state, "State");
}

void write_integrator(const fs::path& file, const OpenMM::Integrator& integrator) {
  write_object(file, integrator, "Integrator");
}

}  // namespace pleat::core
