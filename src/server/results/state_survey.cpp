#include "state_survey.h"

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/dynamics.h"
#include "pleat/contracts/unitfile/state.h"

namespace pleat::server {
namespace {

using unitfile::XmlElement;

constexpr std::size_t kOriginAtoms = 4096;
constexpr std::size_t kMostThermostats = 64;
// A core refuses a state with a component past one of these.
constexpr double kFurthestNm = 1e6;
constexpr double kRunawaySpeed = 17.47;

class Surveyor {
 public:
  Surveyor(const Mechanics& mechanics, std::function<void(std::int64_t, const Vec3&)> see_position)
      : mechanics_(mechanics),
        see_position_(std::move(see_position)),
        recent_(std::clamp<std::size_t>(mechanics.masses.size(), 1, kConstraintReach)) {}

  void visit(const XmlElement& element) {
    if (element.is_item_of("PeriodicBoxVectors")) {
      survey.head.box.at(edges_++ % 3) = vector_in(element);
    } else if (element.is_root()) {
      time_ = element.maybe_number("time");
      survey.head.time_ps = time_.value_or(0);
      survey.step = parse_number<std::int64_t>(element.text("stepCount"));
    } else if (element.path.size() == 2 && element.name() == "Energies") {
      survey.recorded_kinetic_energy = element.maybe_number("KineticEnergy");
    } else if (element.path.size() == 2 && element.name() == "IntegratorParameters") {
      survey.current_scheme = current_integrator(element);
    } else if (element.name() == "Parameters") {
      add_thermostat(element.maybe_number("AndersenTemperature"), 1);
    } else if (element.name() == "GlobalVariables") {
      add_thermostat(element.maybe_number("kT"), unitfile::kGasConstant);
    }
  }

  void visit(unitfile::StateList list, const Vec3& vector) {
    list == unitfile::StateList::kPositions ? add_position(vector) : add_velocity(vector);
  }

  bool has_origin() const {
    return edges_ == 3 && (survey.head.positions.size() == kOriginAtoms ||
                           survey.positions == std::ssize(mechanics_.masses));
  }

  void require_box_and_time(const std::string& what) const {
    if (edges_ != 3 || !time_) {
      throw Error("{} lacks the {} that every OpenMM State has", what,
                  time_ ? "three PeriodicBoxVectors" : "time");
    }
  }

  StateSurvey survey;

 private:
  static Vec3 vector_in(const XmlElement& element) {
    return {element.number("x"), element.number("y"), element.number("z")};
  }

  double mass_of(std::int64_t atom) const {
    return atom < std::ssize(mechanics_.masses) ? mechanics_.masses[atom] : 0;
  }

  void add_position(const Vec3& position) {
    const std::int64_t atom = survey.positions++;
    if (largest_component(position) > kFurthestNm) {
      throw Error("atom {} is too far out to compute with", atom);
    }
    if (see_position_) {
      see_position_(atom, position);
    }
    recent_[atom % recent_.size()] = position;
    const std::vector<Constraint>& constraints = mechanics_.constraints;
    for (; next_constraint_ < constraints.size() && constraints[next_constraint_].later == atom;) {
      measure(constraints[next_constraint_++], position);
    }
    if (mass_of(atom) > 0) {
      survey.stacked += previous_ && distance(*previous_, position) < kStackedDistance ? 1 : 0;
      previous_ = position;
      if (survey.head.positions.size() < kOriginAtoms) {
        survey.head.positions.push_back(position);
      }
    }
  }

  void measure(const Constraint& constraint, const Vec3& later) {
    const double length = distance(recent_[constraint.earlier % recent_.size()], later);
    const double error = std::abs(length - constraint.length_nm) - kFloatRounding * largest_component(later);
    if (error > survey.strain * constraint.length_nm) {
      survey.strain = error / constraint.length_nm;
      survey.strained = constraint;
    }
  }

  void add_velocity(const Vec3& velocity) {
    if (const double mass = mass_of(survey.velocities++); mass > 0) {
      const double energy = mass * squared_length(velocity) / 2;
      const double speed = largest_component(velocity);
      survey.kinetic_energy += energy;
      survey.top_speed = std::max(survey.top_speed, speed);
      survey.runaway_energy = std::max(survey.runaway_energy, speed > kRunawaySpeed ? energy : 0);
    }
  }

  void add_thermostat(std::optional<double> value, double per_kelvin) {
    if (value && survey.thermostat_kelvins.size() < kMostThermostats) {
      survey.thermostat_kelvins.push_back(*value / per_kelvin);
    }
  }

  const Mechanics& mechanics_;
  std::function<void(std::int64_t, const Vec3&)> see_position_;
  /// The latest positions, in a ring.
  std::vector<Vec3> recent_;
  std::size_t next_constraint_ = 0;
  std::optional<Vec3> previous_;
  std::optional<double> time_;
  std::size_t edges_ = 0;
};

void show_state(const archive::Member& file, const unitfile::XmlSource& source, Surveyor& surveyor) {
  unitfile::read_state(
      file, source, [&](const XmlElement& element) { surveyor.visit(element); },
      [&](unitfile::StateList list, const Vec3& vector) { surveyor.visit(list, vector); });
}

}  // namespace

StateSurvey survey_state(const archive::Member& file, const Mechanics& mechanics, unitfile::Values values,
                         const std::function<void(std::int64_t, const Vec3&)>& see_position) {
  Surveyor surveyor(mechanics, see_position);
  show_state(file, {.name = file.path, .kind = "State", .values = values}, surveyor);
  surveyor.require_box_and_time(file.path);
  return std::move(surveyor.survey);
}

Origin read_origin(const archive::Member& file, const Mechanics& mechanics) {
  Surveyor surveyor(mechanics, {});
  show_state(file,
             {.name = file.path,
              .kind = "State",
              .values = unitfile::Values::kUnchecked,
              .is_enough = [&] { return surveyor.has_origin(); }},
             surveyor);
  return std::move(surveyor.survey.head);
}

std::optional<std::size_t> current_integrator(const XmlElement& element) {
  return parse_number<std::size_t>(element.text("currentIntegrator"));
}

double kelvin_of(double kinetic_energy, double freedom) {
  return 2 * kinetic_energy / (freedom * unitfile::kGasConstant);
}

}  // namespace pleat::server
