#include "state_loading.h"

#include <openmm/CustomIntegrator.h>

namespace pleat::core {
namespace {

using OpenMM::CustomIntegrator;
using OpenMM::State;

/// -1 if there is none.
template <typename NameOf>
int index_of(const std::string& name, int count, const NameOf& name_of) {
  int index = count - 1;
  while (index >= 0 && name_of(index) != name) {
    --index;
  }
  return index;
}

void load_variables(CustomIntegrator& custom, const Snapshot& snapshot, std::vector<std::string>& unknown) {
  const Node& saved = current_variables(snapshot.integrator);
  if (const Node* globals = find_child(saved, "GlobalVariables")) {
    for (const auto& [name, text] : globals->getProperties()) {
      if (const int index = index_of(name, custom.getNumGlobalVariables(),
                                     [&](int i) { return custom.getGlobalVariableName(i); });
          index >= 0) {
        custom.setGlobalVariable(index, globals->getDoubleProperty(name));
      } else {
        unknown.push_back(name);
      }
    }
  }
  const auto load = [&](const std::string& name, const std::vector<OpenMM::Vec3>& values) {
    if (const int index = index_of(name, custom.getNumPerDofVariables(),
                                   [&](int i) { return custom.getPerDofVariableName(i); });
        index >= 0) {
      custom.setPerDofVariable(index, values);
    } else {
      unknown.push_back(name);
    }
  };
  for (const auto& [name, values] : snapshot.variables) {
    load(name, values);
  }
  if (const Node* lists = find_child(saved, "PerDofVariables")) {
    for (const Node& list : lists->getChildren()) {
      std::vector<OpenMM::Vec3> values;
      for (const Node& value : list.getChildren()) {
        values.emplace_back(value.getDoubleProperty("x"), value.getDoubleProperty("y"),
                            value.getDoubleProperty("z"));
      }
      load(list.getName(), values);
    }
  }
}

}  // namespace

std::vector<std::string> load_state(OpenMM::Context& context, const Snapshot& snapshot) {
  const State& state = snapshot.state;
  State::StateBuilder builder = copy_motion(state);
  std::vector<std::string> unknown;
  if (holds(state, State::Parameters)) {
    std::map<std::string, double> parameters;
    for (const auto& [name, value] : state.getParameters()) {
      if (context.getParameters().contains(name)) {
        parameters[name] = value;
      } else {
        unknown.push_back(name);
      }
    }
    builder.setParameters(parameters);
  }
  auto* custom = dynamic_cast<CustomIntegrator*>(&context.getIntegrator());
  // An integrator refuses the variables of another class, and even the empty list of one that has none.
  if (const Node& saved = current_variables(snapshot.integrator);
      custom == nullptr && saved.hasProperty("version") && find_child(saved, "GlobalVariables") == nullptr) {
    builder.updateIntegratorParameters() = saved;
  }
  context.setState(builder.getState());
  if (custom != nullptr) {
    load_variables(*custom, snapshot, unknown);
  }
  return unknown;
}

}  // namespace pleat::core
