#include "integrator_xml.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::unitfile {
namespace {

// OpenMM's CustomIntegrator::ComputationType.
constexpr double kIfBlock = 6;
constexpr double kWhileBlock = 7;
constexpr double kBlockEnd = 8;

/// Half of Planck's reduced constant over Boltzmann's, in kelvin picoseconds.
constexpr double kZeroPoint = 3.82;

std::vector<std::string> words_read_by(const XmlTree& computation) {
  return split(computation.text("computationExpression"), " \t\r\n+-*/^(),;=<>!");
}

bool is_whole_member(const XmlTree& integrator, const std::vector<int>& member) {
  const XmlTree* found = find_member(integrator, member);
  return found != nullptr && !found->number("currentIntegrator");
}

}  // namespace

XmlFile read_integrator_tree(const fs::path& file, const XmlVisitor& visit) {
  XmlTree top;
  const Markup markup = read_xml(file, {file.string(), "Integrator"}, [&](const XmlElement& element) {
    top.add(element);
    if (visit) {
      visit(element);
    }
  });
  if (!is_whole_member(top.children.front(), current_member(top.children.front()))) {
    throw Error("{} has no member with the number that its currentIntegrator gives, counted from 0",
                file.string());
  }
  return {std::move(top.children.front()), markup};
}

XmlFile read_saved_tree(const fs::path& state, const XmlVisitor& visit) {
  XmlTree top;
  const Markup markup = read_xml(state, {state.string(), "State"}, [&](const XmlElement& element) {
    const std::string& section = element.path[element.is_root() ? 0 : 1];
    if (element.is_root() || section == "Parameters" || section == "IntegratorParameters" ||
        section == kCarryoverElement) {
      top.add(element);
    }
    if (visit) {
      visit(element);
    }
  });
  return {std::move(top.children.front()), markup};
}

std::vector<int> acting_member(const XmlTree& integrator, const XmlTree& state) {
  const std::vector<int> saved = current_member(state.child("IntegratorParameters"));
  return is_whole_member(integrator, saved) ? saved : current_member(integrator);
}

std::map<std::string, double> global_variables(const XmlTree& integrator) {
  // Each is an element in version 3 of the integrator's XML, and an attribute in older ones and in a State.
  const XmlTree& list = integrator.child("GlobalVariables");
  std::map<std::string, double> variables = list.numbers();
  for (const XmlTree& variable : list.children) {
    variables[variable.text("name")] = variable.number("value").value_or(0);
  }
  return variables;
}

std::set<std::string> scratch_variables(const XmlTree& integrator) {
  std::set<std::string> read;
  std::set<std::string> scratch;
  int blocks = 0;
  for (const XmlTree& computation : integrator.child("Computations").children) {
    const double type = computation.number("computationType").value_or(0);
    blocks += type == kIfBlock || type == kWhileBlock ? 1 : type == kBlockEnd ? -1 : 0;
    for (std::string& word : words_read_by(computation)) {
      read.insert(std::move(word));
    }
    if (const std::string set = computation.text("computationVariable"); blocks == 0 && !read.contains(set)) {
      scratch.insert(set);
    }
  }
  return scratch;
}

Dynamics describe_dynamics(const XmlTree& integrator, const std::vector<int>& member,
                           const std::map<std::string, double>& saved) {
  const XmlTree& acting = *find_member(integrator, member);
  const std::string type = acting.text("type");
  Dynamics dynamics{
      .member = member,
      .step_ps = std::max(0.0, acting.number("stepSize").value_or(0)),
      .changes_step = type.starts_with("Variable"),
      .has_inertia = type != "BrownianIntegrator" && acting.child("Computations").children.empty(),
      .zero_point_temperature = kZeroPoint * acting.number("cutoffFrequency").value_or(0),
      .force_groups = parse_number<int>(acting.text("integrationForceGroups")).value_or(-1)};
  for (const XmlTree& computation : acting.child("Computations").children) {
    dynamics.assigned.insert(computation.text("computationVariable"));
    dynamics.changes_step |= computation.text("computationVariable") == "dt";
    dynamics.has_inertia |= std::ranges::count(words_read_by(computation), "v") > 0;
  }

  std::set<double> temperatures{acting.number("temperature").value_or(0)};
  for (const XmlTree& thermostat : acting.children) {
    temperatures.insert(thermostat.number("temperature").value_or(0));
  }
  // By convention, a CustomIntegrator with a thermostat has a global variable kT.
  if (const auto own = global_variables(acting); own.contains("kT")) {
    temperatures.insert((saved.contains("kT") ? saved : own).at("kT") / kGasConstant);
  }
  dynamics.temperatures.assign(temperatures.upper_bound(0), temperatures.end());
  return dynamics;
}

Dynamics read_dynamics(const fs::path& integrator) {
  const XmlTree tree = read_integrator_tree(integrator).root;
  return describe_dynamics(tree, current_member(tree));
}

Dynamics read_dynamics(const Inputs& inputs) {
  const XmlTree integrator = read_integrator_tree(inputs.integrator).root;
  const bool is_compound = !current_member(integrator).empty();
  return describe_dynamics(integrator, is_compound
                                           ? acting_member(integrator, read_saved_tree(inputs.state).root)
                                           : std::vector<int>());
}

}  // namespace pleat::unitfile
