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

OpenMM::State::StateBuilder copy_motion(const OpenMM::State& state) {
  OpenMM::State::StateBuilder builder(state.getTime(), state.getStepCount());
  OpenMM::Vec3 a, b, c;
  state.getPeriodicBoxVectors(a, b, c);
  builder.setPeriodicBoxVectors(a, b, c);
  builder.setPositions(state.getPositions());
  if (holds(state, OpenMM::State::Velocities)) {
    builder.setVelocities(state.getVelocities());
  }
  return builder;
}

const Node& current_variables(const Node& variables) {
  const int index = variables.getIntProperty("currentIntegrator", -1);
  return index >= 0 && index < std::ssize(variables.getChildren())
             ? current_variables(variables.getChildren()[index])
             : variables;  // NOLINT(bugprone-return-const-ref-from-parameter): it is a part of its argument.
}

}  // namespace pleat::core
