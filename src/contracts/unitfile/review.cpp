#include "pleat/contracts/unitfile/review.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "integrator_xml.h"
#include "placement.h"

namespace pleat::unitfile {
namespace {

constexpr std::size_t kConflictsShown = 12;

/// A context parameter whose default is an attribute of its force.
struct BathParameter {
  std::string_view force;
  const char* attribute;
  const char* name;
};

/// A thermostat's temperature comes before a barostat's.
constexpr auto kBathParameters = std::to_array<BathParameter>({
    {"AndersenThermostat", "temperature", "AndersenTemperature"},
    {"AndersenThermostat", "frequency", "AndersenCollisionFrequency"},
    {"MonteCarloBarostat", "temperature", "MonteCarloTemperature"},
    {"MonteCarloBarostat", "pressure", "MonteCarloPressure"},
    {"MonteCarloFlexibleBarostat", "temperature", "MonteCarloTemperature"},
    {"MonteCarloFlexibleBarostat", "pressure", "MonteCarloPressure"},
    {"MonteCarloAnisotropicBarostat", "temperature", "AnisotropicMonteCarloTemperature"},
    {"MonteCarloAnisotropicBarostat", "pressurex", "MonteCarloPressureX"},
    {"MonteCarloAnisotropicBarostat", "pressurey", "MonteCarloPressureY"},
    {"MonteCarloAnisotropicBarostat", "pressurez", "MonteCarloPressureZ"},
    {"MonteCarloMembraneBarostat", "temperature", "MembraneMonteCarloTemperature"},
    {"MonteCarloMembraneBarostat", "pressure", "MembraneMonteCarloPressure"},
    {"MonteCarloMembraneBarostat", "surfaceTension", "MembraneMonteCarloSurfaceTension"},
});

struct ForceEntry {
  std::string type;
  std::size_t depth = 0;
  /// The force that holds it.
  std::optional<std::size_t> outer;
  std::set<std::string> parameters;
  std::multiset<std::string> derivatives;
};

struct SystemDefaults {
  std::map<std::string, double> parameters;
  Markup markup = Markup::kPlain;
  /// Those inside other forces too.
  std::vector<ForceEntry> forces;
};

SystemDefaults read_defaults(const fs::path& file) {
  SystemDefaults defaults;
  PlacementCheck check({"PeriodicBoxVectors", "Particles", "Constraints", "Forces"});
  std::vector<ForceEntry>& forces = defaults.forces;
  std::optional<std::size_t> open;
  defaults.markup = read_xml(file, {file.string(), "System"}, [&](const XmlElement& element) {
    check(element);
    const std::size_t depth = element.path.size();
    while (open && forces[*open].depth >= depth) {
      open = forces[*open].outer;
    }
    if (element.name() == "Force") {
      forces.push_back({.type = std::string(element.type()), .depth = depth, .outer = open});
      open = forces.size() - 1;
    }
    if (open && element.path[depth - 2] == "GlobalParameters" && element.find("name") != nullptr) {
      defaults.parameters[element.find("name")] = element.number("default");
      forces[*open].parameters.insert(element.find("name"));
    } else if (open && element.path[depth - 2] == "EnergyParameterDerivatives") {
      forces[*open].derivatives.emplace(element.text("name"));
    } else if (element.is_item_of("Forces")) {
      for (const BathParameter& parameter : kBathParameters) {
        if (element.type() == parameter.force && element.find(parameter.attribute) != nullptr) {
          defaults.parameters[parameter.name] = element.number(parameter.attribute);
        }
      }
    }
  });
  return defaults;
}

/// Whether the force's share of a derivative reaches the context. Only a CustomCVForce passes on an inner
/// force's.
bool gives_derivative(const std::vector<ForceEntry>& forces, const ForceEntry& force,
                      const std::string& name) {
  const ForceEntry* link = &force;
  while (link->derivatives.contains(name) && link->outer && forces[*link->outer].type == "CustomCVForce") {
    link = &forces[*link->outer];
  }
  return link->derivatives.contains(name) && !link->outer;
}

void review_parameters(const SystemDefaults& system, Review& review) {
  for (const ForceEntry& force : system.forces) {
    for (const std::string& name : force.derivatives) {
      review.derivatives.try_emplace(name);
      if (force.derivatives.count(name) > 1) {
        review.repeated_derivative = fmt::format("a {} asks twice for the derivative by '{}'",
                                                 printable(force.type, 80), printable(name, 80));
      }
    }
  }
  for (const ForceEntry& force : system.forces) {
    for (const std::string& name : force.parameters) {
      review.parameters[name] = system.parameters.at(name);
      if (review.derivatives.contains(name) && !gives_derivative(system.forces, force, name)) {
        review.derivatives[name].push_back(
            force.outer ? force.type + " inside " + system.forces[*force.outer].type : force.type);
      }
    }
  }
}

/// A GPU may have held the saved value in single precision.
bool differ(double saved, double stated) {
  return saved != stated && !(std::abs(saved - stated) <= 1e-6 * std::min(std::abs(saved), std::abs(stated)));
}

/// An integrator may give one value for all particles.
bool differ(const std::vector<double>& saved, const std::vector<double>& stated) {
  for (std::size_t i = 0; i < saved.size() && !stated.empty(); ++i) {
    if (differ(saved[i], stated[i % stated.size()])) {
      return true;
    }
  }
  return false;
}

std::string conflict(const std::string& name, double saved, double stated, const fs::path& file) {
  const auto shown = [&](double value) {
    return fmt::format("{:.9g}{}", value,
                       name == "kT" ? fmt::format(" ({:.1f} K)", value / kGasConstant) : "");
  };
  return fmt::format("{} is {} in the state and {} in {}", printable(name, 80), shown(saved), shown(stated),
                     file.filename().string());
}

std::vector<std::string> variable_conflicts(const XmlTree& saved, const XmlTree& stated,
                                            const fs::path& file) {
  std::vector<std::string> conflicts;
  const std::set<std::string> scratch = scratch_variables(stated);
  const std::map<std::string, double> own = global_variables(stated);
  for (const auto& [name, value] : global_variables(saved)) {
    if (own.contains(name) && !scratch.contains(name) && differ(value, own.at(name))) {
      conflicts.push_back(conflict(name, value, own.at(name), file));
    }
  }
  for (const XmlTree& variable : saved.child("PerDofVariables").children) {
    if (!scratch.contains(variable.name) &&
        differ(variable.components, stated.child("PerDofVariables").child(variable.name).components)) {
      conflicts.push_back(fmt::format("{} has other values in the state than in {}",
                                      printable(variable.name, 80), file.filename().string()));
    }
  }
  return conflicts;
}

const XmlTree& saved_variables(const XmlTree& state) {
  const XmlTree& all = state.child("IntegratorParameters");
  const XmlTree* member = find_member(all, current_member(all));
  return member != nullptr ? *member : all;
}

std::vector<std::string> integrator_conflicts(const XmlTree& state, const XmlTree& integrator,
                                              const fs::path& file) {
  const std::vector<int> member = acting_member(integrator, state);
  const XmlTree& acting = *find_member(integrator, member);
  std::vector<std::string> conflicts = variable_conflicts(saved_variables(state), acting, file);
  if (const std::vector<int> own = current_member(integrator); own != member) {
    const auto [saved, stated] = std::ranges::mismatch(member, own);
    conflicts.push_back(conflict("currentIntegrator", *saved, *stated, file));
  }
  const Dynamics dynamics = describe_dynamics(integrator, member);
  if (const std::optional<double> step = state.child(kCarryoverElement).number("stepSize");
      step && dynamics.changes_step && acting.text("type") == "CustomIntegrator" &&
      !scratch_variables(acting).contains("dt") && differ(*step, dynamics.step_ps)) {
    conflicts.push_back(conflict("dt", *step, dynamics.step_ps, file));
  }
  return conflicts;
}

/// The name and the kelvins of each that the system has, in the order of kBathParameters.
using BathTemperatures = std::vector<std::pair<std::string, double>>;

BathTemperatures bath_temperatures(const std::map<std::string, double>& parameters) {
  BathTemperatures baths;
  for (const BathParameter& parameter : kBathParameters) {
    if (const auto found = parameters.find(parameter.name);
        found != parameters.end() && found->first.ends_with("Temperature")) {
      baths.emplace_back(*found);
    }
  }
  return baths;
}

std::optional<double> temperature_of(const Dynamics& dynamics, const BathTemperatures& baths) {
  if (!dynamics.temperatures.empty()) {
    return dynamics.temperatures.size() == 1 ? std::optional(dynamics.temperatures.front()) : std::nullopt;
  }
  const auto warm = std::ranges::find_if(baths, [](const auto& bath) { return bath.second > 0; });
  return warm == baths.end() ? std::nullopt : std::optional(warm->second);
}

std::string bath_conflict(double kelvin, const BathTemperatures& baths) {
  // People round 298.15 K, and the gas constant in a CustomIntegrator's kT.
  constexpr double kRoundingKelvin = 0.5;
  for (const auto& [name, own] : baths) {
    if (std::abs(own - kelvin) > kRoundingKelvin) {
      return fmt::format("the thermostat is at {:.1f} K while {} is {:.1f} K", kelvin, name, own);
    }
  }
  return "";
}

/// The notes for the researcher, unless there is no choice.
std::vector<std::string> settle(std::vector<std::string> conflicts, SavedValues choice,
                                const fs::path& state) {
  if (const std::size_t count = conflicts.size(); count > kConflictsShown) {
    conflicts.resize(kConflictsShown);
    conflicts.push_back(fmt::format("{} more values differ", count - kConflictsShown));
  }
  if (choice == SavedValues::kRefuse && !conflicts.empty()) {
    throw Error(
        "{} has saved values that would replace those of the other files:\n  {}\nAdd --saved-values keep to "
        "use "
        "the state's values, or --saved-values drop to use the other files'",
        state.string(), join(conflicts, "\n  "));
  }
  for (std::string& note : conflicts) {
    note += choice == SavedValues::kKeep ? "; the state's is kept" : "; the state's is dropped";
  }
  return conflicts;
}

}  // namespace

Review review_inputs(const Inputs& inputs, SavedValues choice) {
  SystemDefaults system = read_defaults(inputs.system);
  const XmlFile integrator = read_integrator_tree(inputs.integrator, PlacementCheck());
  const XmlFile state = read_saved_tree(
      inputs.state, PlacementCheck({"PeriodicBoxVectors", "Parameters", "Energies", "Positions", "Velocities",
                                    "Forces", "IntegratorParameters"}));
  const bool drops = choice == SavedValues::kDrop;
  Review review;
  std::vector<std::string> conflicts = integrator_conflicts(state.root, integrator.root, inputs.integrator);
  if (drops && !conflicts.empty()) {
    // Some variables follow from others, so they all go together.
    review.omissions.sections = {"IntegratorParameters", kCarryoverElement};
    review.dynamics = describe_dynamics(integrator.root, current_member(integrator.root));
  } else {
    review.dynamics = describe_dynamics(integrator.root, acting_member(integrator.root, state.root),
                                        global_variables(saved_variables(state.root)));
  }
  for (const auto& [name, value] : state.root.child("Parameters").numbers()) {
    const auto stated = system.parameters.find(name);
    if (stated == system.parameters.end() || !differ(value, stated->second)) {
      continue;
    }
    conflicts.push_back(conflict(name, value, stated->second, inputs.system));
    if (drops) {
      review.omissions.parameters.insert(name);
      review.omissions.sections.insert({"Forces", "Energies"});
    } else {
      stated->second = value;
    }
  }
  review_parameters(system, review);
  review.notes = settle(std::move(conflicts), choice, inputs.state);
  const BathTemperatures baths = bath_temperatures(system.parameters);
  review.temperature = temperature_of(review.dynamics, baths);
  review.bath_conflict = review.temperature ? bath_conflict(*review.temperature, baths) : "";
  for (const auto& [file, markup] :
       {std::pair(inputs.system, system.markup), std::pair(inputs.integrator, integrator.markup),
        std::pair(inputs.state, state.markup)}) {
    if (markup == Markup::kAnnotated) {
      review.annotated.insert(file);
    }
  }
  return review;
}

void refuse_skipped_options(const Settings& settings) {
  if (!settings.warnings.empty()) {
    throw Error("{}\nMend or remove {}. docs/core.md lists the options", join(settings.warnings, "\n"),
                settings.warnings.size() == 1 ? "that line" : "those lines");
  }
}

void copy_elements(const fs::path& file, std::string_view kind, const Omissions& omissions, Sink& output) {
  XmlWriter writer(output);
  read_xml(file, {file.string(), kind}, [&](const XmlElement& element) {
    if (!element.is_root() && omissions.sections.contains(element.path[1])) {
      return;
    }
    writer.open(element.path.size() - 1, element.name());
    for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
      if (element.name() != "Parameters" || !omissions.parameters.contains(pair[0])) {
        writer.attribute(pair[0], pair[1]);
      }
    }
  });
  writer.finish();
}

}  // namespace pleat::unitfile
