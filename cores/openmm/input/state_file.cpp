#include "state_file.h"

#include <openmm/CompoundIntegrator.h>
#include <openmm/CustomIntegrator.h>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/state.h"

namespace pleat::core {
namespace {

constexpr const char* kVariablesElement = "IntegratorParameters";

OpenMM::State without_forces(const OpenMM::State& state) {
  OpenMM::State::StateBuilder builder = copy_motion(state);
  if (holds(state, OpenMM::State::Parameters)) {
    builder.setParameters(state.getParameters());
  }
  if (holds(state, OpenMM::State::Energy)) {
    builder.setEnergy(state.getKineticEnergy(), state.getPotentialEnergy());
  }
  return builder.getState();
}

void add_values(Node& variables, const std::string& name, const std::vector<OpenMM::Vec3>& values) {
  Node& list = variables.getChildNode("PerDofVariables").createChildNode(name);
  for (const OpenMM::Vec3& value : values) {
    list.createChildNode("Value")
        .setDoubleProperty("x", value[0])
        .setDoubleProperty("y", value[1])
        .setDoubleProperty("z", value[2]);
  }
}

/// As a State holds the variables of an integrator that has made no step.
Node unused_variables(const OpenMM::Integrator& integrator, std::size_t atoms) {
  Node node;
  node.setName(kVariablesElement);
  node.setIntProperty("version", 1);
  if (const auto* compound = dynamic_cast<const OpenMM::CompoundIntegrator*>(&integrator)) {
    node.setIntProperty("currentIntegrator", compound->getCurrentIntegrator());
    for (int i = 0; i < compound->getNumIntegrators(); ++i) {
      node.getChildren().push_back(unused_variables(compound->getIntegrator(i), atoms));
    }
  } else if (const auto* custom = dynamic_cast<const OpenMM::CustomIntegrator*>(&integrator)) {
    Node& globals = node.createChildNode("GlobalVariables");
    for (int i = 0; i < custom->getNumGlobalVariables(); ++i) {
      globals.setDoubleProperty(custom->getGlobalVariableName(i), custom->getGlobalVariable(i));
    }
    node.createChildNode("PerDofVariables");
    for (int i = 0; i < custom->getNumPerDofVariables(); ++i) {
      std::vector<OpenMM::Vec3> values;
      custom->getPerDofVariable(i, values);
      values.resize(atoms, values.empty() ? OpenMM::Vec3() : values.front());
      add_values(node, custom->getPerDofVariableName(i), values);
    }
  }
  return node;
}

std::span<const double> components_of(const std::vector<OpenMM::Vec3>& vectors) {
  return {reinterpret_cast<const double*>(vectors.data()), 3 * vectors.size()};
}

void write_binary(const fs::path& file, Node& root, const OpenMM::State& state) {
  root.getChildNode("Positions").getChildren().clear();
  root.getChildNode("Velocities").getChildren().clear();
  std::string xml;
  FunctionSink text([&](std::string_view bytes) { xml += bytes; });
  write_nodes(text, root);
  AtomicFile output(file);
  unitfile::write_binary_state(output, xml, components_of(state.getPositions()),
                               components_of(state.getVelocities()));
  output.commit();
}

}  // namespace

Snapshot read_state(const fs::path& file, int atoms) {
  Node root = read_nodes(file, "State");
  Snapshot snapshot{.integrator = take_child(root, kVariablesElement),
                    .carryover = take_child(root, unitfile::kCarryoverElement)};
  for (const char* name : {"Positions", "Velocities", "Forces"}) {
    const Node* list = find_child(root, name);
    const std::size_t count = list != nullptr ? list->getChildren().size() : 0;
    if (std::cmp_not_equal(count, atoms) && (list != nullptr || name == std::string_view("Positions"))) {
      throw Error("{} has {} {}, but the system has {} particles. Save both from the same simulation",
                  file.filename().string(), count, to_lower(name), atoms);
    }
  }
  snapshot.state = std::move(*decode_object<OpenMM::State>(root, file));
  return snapshot;
}

void write_state(const fs::path& file, const Snapshot& snapshot, const Unit& unit) {
  Node root = encode_object("State", without_forces(snapshot.state));
  const std::unique_ptr<OpenMM::Integrator> integrator = read_integrator(unit.inputs.integrator);
  select_member(*integrator, unit.dynamics.member);
  Node& whole = root.getChildren().emplace_back();
  if (!unit.dynamics.member.empty()) {
    whole = unused_variables(*integrator, snapshot.state.getPositions().size());
  }
  Node* own = &whole;
  for (const int index : unit.dynamics.member) {
    own = &own->getChildren()[index];
  }
  *own = current_variables(snapshot.integrator);
  own->setName(kVariablesElement);
  for (const auto& [name, values] : snapshot.variables) {
    add_values(*own, name, values);
  }
  if (snapshot.carryover.hasProperty("stepSize") || !snapshot.carryover.getChildren().empty()) {
    root.getChildren().push_back(snapshot.carryover);
  }
  unitfile::is_binary_state(file.string()) ? write_binary(file, root, snapshot.state)
                                           : write_nodes(file, root);
}

void write_integrator(const fs::path& file, const Snapshot& snapshot, const Unit& unit) {
  const std::unique_ptr<OpenMM::Integrator> integrator = read_integrator(unit.inputs.integrator);
  OpenMM::Integrator& member = select_member(*integrator, unit.dynamics.member);
  if (auto* custom = dynamic_cast<OpenMM::CustomIntegrator*>(&member)) {
    const Node& globals = current_variables(snapshot.integrator).getChildNode("GlobalVariables");
    for (int i = 0; i < custom->getNumGlobalVariables(); ++i) {
      custom->setGlobalVariable(i, globals.getDoubleProperty(custom->getGlobalVariableName(i)));
    }
  }
  member.setStepSize(snapshot.carryover.getDoubleProperty("stepSize", member.getStepSize()));
  write_nodes(file, encode_object("Integrator", *integrator));
}

}  // namespace pleat::core
