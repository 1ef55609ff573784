#include "run_physics.h"

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/dynamics.h"

#include "state_survey.h"

namespace pleat::server {
namespace {

using unitfile::Values;
using unitfile::XmlElement;

/// Under a stronger friction the positions relax no faster, and they feed the velocities.
constexpr double kFastestRatePerPs = 1;

bool mentions(std::string_view expression, std::string_view word) {
  return expression.find(word) != std::string_view::npos;
}

/// Whether an external force's energy has x, y and z only inside squares. Any other may be a field or a pull.
bool is_restraint(std::string energy) {
  std::erase(energy, ' ');
  for (std::size_t power = energy.find("^2"); power != std::string::npos; power = energy.find("^2")) {
    std::size_t start = power;
    for (int open = 0; start > 0 && (start == power || open > 0);) {
      --start;
      open += energy[start] == ')' ? 1 : energy[start] == '(' ? -1 : 0;
    }
    energy.replace(start, power + 2 - start, "1");
  }
  return std::ranges::none_of(split(energy, "+-*/^(),;="), [](const std::string& name) {
    return name == "x" || name == "y" || name == "z";
  });
}

class SystemReader {
 public:
  void visit(const XmlElement& element) {
    if (element.is_item_of("Particles")) {
      mechanics.masses.push_back(static_cast<float>(element.number("mass")));
      mechanics.mobile_atoms += mechanics.masses.back() > 0 ? 1 : 0;
    } else if (element.is_item_of("Constraints")) {
      add_constraint(element);
    } else if (element.is_item_of("Forces")) {
      add_force(element);
    } else if (force_ == "DrudeForce" && element.name() == "Particle") {
      ++mechanics.drude_particles;
    }
  }

  Mechanics mechanics;

 private:
  void add_constraint(const XmlElement& element) {
    const double first = element.maybe_number("p1").value_or(-1);
    const double second = element.maybe_number("p2").value_or(-1);
    const double earlier = std::min(first, second);
    const double later = std::max(first, second);
    // OpenMM ignores one between fixed atoms.
    if (earlier < 0 || later >= static_cast<double>(mechanics.masses.size()) ||
        mechanics.masses[static_cast<std::size_t>(later)] <= 0) {
      return;
    }
    ++mechanics.constraint_count;
    if (const std::optional<double> length = element.maybe_number("d");
        length && later - earlier < kConstraintReach) {
      mechanics.constraints.push_back({static_cast<std::uint32_t>(earlier), static_cast<std::uint32_t>(later),
                                       static_cast<float>(*length)});
    }
  }

  void add_force(const XmlElement& element) {
    constexpr double kFirstPeriodicMethod = 2;
    force_ = element.text("type");
    if (force_.ends_with("Barostat")) {
      mechanics.has_barostat = true;
    } else if (force_ == "CMMotionRemover") {
      mechanics.holds_centre_still = true;
    } else if (force_ == "AndersenThermostat") {
      mechanics.andersen = {element.maybe_number("temperature").value_or(0),
                            std::min(element.maybe_number("frequency").value_or(0) / 2, kFastestRatePerPs)};
    } else if (force_ == "NonbondedForce" &&
               element.maybe_number("method").value_or(0) >= kFirstPeriodicMethod) {
      mechanics.least_edge_nm =
          std::max(mechanics.least_edge_nm, 2 * element.maybe_number("cutoff").value_or(0));
    } else if (force_ == "CustomExternalForce") {
      mechanics.driven = mechanics.driven || !is_restraint(std::string(element.text("energy")));
    }
  }

  std::string force_;
};

/// A CustomIntegrator is a program. This reads from it only what is sure, and the convention that a
/// thermostat adds noise to the velocities and has a global variable kT.
class CustomReader {
 public:
  explicit CustomReader(const XmlElement& integrator)
      : tolerance_(integrator.maybe_number("constraintTolerance").value_or(0)),
        scheme_{.step_ps = integrator.maybe_number("stepSize"),
                .plain_kinetic_energy = integrator.text("kineticEnergyExpression") == "m*v*v/2"} {}

  void visit(const XmlElement& element) {
    if (element.name() == "GlobalVariables") {
      kt_ = element.maybe_number("kT");
    } else if (element.name() == "Variable" && element.text("name") == "kT") {
      kt_ = element.maybe_number("value");
    } else if (element.name() == "Computation") {
      add_step(element.text("computationType"), element.text("computationVariable"),
               element.text("computationExpression"));
    }
  }

  Scheme scheme() const {
    // Its friction cannot be read, so the weakest in common use is assumed.
    constexpr double kWeakRatePerPs = 0.01;
    constexpr double kWideMargin = 2;
    Scheme scheme = scheme_;
    scheme.inertial = kt_ && uses_kt_ && !sets_kt_ && adds_noise_;
    if (scheme.inertial) {
      scheme.thermostat = {
          .kelvin = *kt_ / unitfile::kGasConstant, .rate_per_ps = kWeakRatePerPs, .margin = kWideMargin};
    }
    scheme.motion = moves_ && !may_reject_ ? Scheme::Motion::kSomeAtoms : Scheme::Motion::kPerhapsNone;
    return scheme;
  }

 private:
  void add_step(std::string_view type, std::string_view variable, std::string_view expression) {
    // OpenMM's CustomIntegrator::ComputationType.
    constexpr std::string_view kConstrainPositions = "3";
    constexpr std::string_view kIf = "6";
    constexpr std::string_view kWhile = "7";
    constexpr std::string_view kEndOfBlock = "8";
    depth_ += type == kIf || type == kWhile ? 1 : type == kEndOfBlock ? -1 : 0;
    if (type == kConstrainPositions && depth_ == 0) {
      scheme_.constraint_tolerance = tolerance_;
    } else if (variable == "x") {
      scheme_.constraint_tolerance.reset();
      moves_ = true;
      may_reject_ = may_reject_ || depth_ > 0;
    } else if (variable == "dt") {
      scheme_.step_ps.reset();
    }
    may_reject_ = may_reject_ || mentions(expression, "uniform");
    adds_noise_ = adds_noise_ || (variable == "v" && mentions(expression, "gaussian"));
    uses_kt_ = uses_kt_ || mentions(expression, "kT");
    sets_kt_ = sets_kt_ || variable == "kT";
  }

  double tolerance_;
  Scheme scheme_;
  std::optional<double> kt_;
  int depth_ = 0;
  bool moves_ = false;
  bool may_reject_ = false;
  bool adds_noise_ = false;
  bool uses_kt_ = false;
  bool sets_kt_ = false;
};

Scheme built_in_scheme(const XmlElement& element, const std::optional<Thermostat>& andersen) {
  const std::string_view type = element.text("type");
  const double kelvin = element.maybe_number("temperature").value_or(0);
  Scheme scheme{.step_ps = type.starts_with("Variable") ? std::nullopt : element.maybe_number("stepSize"),
                .plain_kinetic_energy = type == "LangevinMiddleIntegrator",
                .constraint_tolerance = element.maybe_number("constraintTolerance").value_or(0)};
  if (type.ends_with("VerletIntegrator")) {
    scheme.thermostat = andersen;
  } else if (type == "BrownianIntegrator") {
    scheme.inertial = false;
  } else if (mentions(type, "Langevin") && !andersen) {
    scheme.thermostat = {kelvin, std::min(element.maybe_number("friction").value_or(0), kFastestRatePerPs),
                         true};
  } else if (type.ends_with("NoseHooverIntegrator") && kelvin > 0 && !andersen &&
             element.maybe_number("chainLength").value_or(1) > 1) {
    // It rings for some periods, and without a chain for ever.
    scheme.thermostat = {
        kelvin, std::min(element.maybe_number("collisionFrequency").value_or(0) / 10, kFastestRatePerPs)};
  } else {
    scheme.thermostat = {.kelvin = kelvin};
  }
  return scheme;
}

void read_schemes(const fs::path& file, RunPhysics& physics) {
  std::vector<Scheme>& schemes = physics.schemes;
  std::optional<CustomReader> custom;
  std::size_t depth = 1;
  unitfile::read_xml(file, {.name = file, .kind = "Integrator", .values = Values::kUnchecked},
                     [&](const XmlElement& element) {
                       const std::string_view type = element.text("type");
                       if (element.is_root() && type == "CompoundIntegrator") {
                         physics.current_scheme = current_integrator(element).value_or(0);
                         depth = 2;
                       } else if (element.path.size() == depth) {
                         custom =
                             type == "CustomIntegrator" ? std::optional(CustomReader(element)) : std::nullopt;
                         // Nothing is assumed of a compound within a compound.
                         schemes.push_back(type == "CompoundIntegrator"
                                               ? kUnknownScheme
                                               : built_in_scheme(element, physics.mechanics.andersen));
                       } else if (custom) {
                         custom->visit(element);
                       }
                       if (custom) {
                         schemes.back() = custom->scheme();
                       }
                     });
}

}  // namespace

std::size_t RunPhysics::bytes() const {
  return sizeof *this + std::span(mechanics.masses).size_bytes() +
         std::span(mechanics.constraints).size_bytes() + std::span(origin.positions).size_bytes();
}

Mechanics read_mechanics(const fs::path& system, Values values) {
  SystemReader reader;
  unitfile::read_xml(system,
                     {.name = system, .kind = "System", .most_bytes = limits::kXmlBytes, .values = values},
                     [&](const XmlElement& element) { reader.visit(element); });
  Mechanics& mechanics = reader.mechanics;
  std::ranges::sort(mechanics.constraints, {}, &Constraint::later);
  mechanics.masses.shrink_to_fit();
  mechanics.constraints.shrink_to_fit();
  return std::move(mechanics);
}

RunPhysics read_run_physics(const unitfile::Inputs& inputs, double drawn_kelvin) {
  RunPhysics physics{read_mechanics(inputs.system, Values::kUnchecked)};
  const Mechanics& mechanics = physics.mechanics;
  read_schemes(inputs.integrator, physics);

  const archive::Member state = archive::Member::of_file(inputs.state, inputs.state);
  physics.origin = read_origin(state, mechanics);
  physics.first_kelvin =
      drawn_kelvin > 0
          ? drawn_kelvin
          : kelvin_of(survey_state(state, mechanics, Values::kUnchecked).kinetic_energy, mechanics.freedom());
  return physics;
}

double step_ps_of(const fs::path& integrator) {
  try {
    return unitfile::read_dynamics(integrator).step_ps;
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {
    // A project that was added under looser checks must still open. The core says what is wrong with it.
    return 0;
  }
}

}  // namespace pleat::server
