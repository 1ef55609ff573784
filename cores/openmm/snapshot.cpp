#include "snapshot.h"

namespace pleat::core {
namespace {

std::size_t count_nodes(const OpenMM::SerializationNode& node) {
  std::size_t count = 1;
  for (const OpenMM::SerializationNode& child : node.getChildren()) {
    count += count_nodes(child);
  }
  return count;
}

}  // namespace

std::size_t Snapshot::bytes() const {
  constexpr std::size_t kNodeBytes = 200;
  return (3 + variables.size()) * state.getPositions().size() * sizeof(OpenMM::Vec3) +
         count_nodes(integrator) * kNodeBytes + native.size();
}

OpenMM::State portable_state(const Snapshot& snapshot) {
  const OpenMM::State& state = snapshot.state;
  OpenMM::State::StateBuilder builder(state.getTime(), state.getStepCount());
  OpenMM::Vec3 a, b, c;
  state.getPeriodicBoxVectors(a, b, c);
  builder.setPeriodicBoxVectors(a, b, c);
  builder.setPositions(state.getPositions());
  builder.setVelocities(state.getVelocities());
  builder.setParameters(state.getParameters());
  builder.setEnergy(state.getKineticEnergy(), state.getPotentialEnergy());
  builder.updateIntegratorParameters() = snapshot.integrator;
  for (const auto& [name, values] : snapshot.variables) {
    OpenMM::SerializationNode& list =
        builder.updateIntegratorParameters().getChildNode("PerDofVariables").createChildNode(name);
    for (const OpenMM::Vec3& value : values) {
      list.createChildNode("Value")
          .setDoubleProperty("x", value[0])
          .setDoubleProperty("y", value[1])
          .setDoubleProperty("z", value[2]);
    }
  }
  return builder.getState();
}

}  // namespace pleat::core
