// To refuse a sound result is as bad as to take an unsound one, so every bound here is one that honest
// dynamics do not reach: not in a system of one atom, a unit of one step, or from a start that is minimised
// or full of clashes. Such a start heats or cools the system, and the thermostat takes time to undo that. The
// band of temperatures therefore begins wide, and closes in on the thermostat's as the trajectory ages.
#include "physics_check.h"

#include <limits>

#include "pleat/base/error.h"

namespace pleat::server {
namespace {

// What the strain in a first state may release: for each degree of freedom, and in all.
constexpr double kStrainKelvin = 5000;
constexpr double kStrainEnergy = 5000;
/// Atoms keep sliding downhill under a thermostat at 0 K.
constexpr double kSlackKelvin = 20;
/// What has a chance below exp(-this), about 1e-13, is taken for impossible.
constexpr double kLeastSurprise = 30;

/// Whether chance can put the temperature of `freedom` degrees at `ratio` times its mean. It is Chernoff's
/// bound on a gamma distribution.
bool is_fluctuation(double ratio, double freedom) {
  return freedom / 2 * (ratio - 1 - std::log(ratio)) < kLeastSurprise;
}

struct Band {
  double floor_kelvin = 0;
  double ceiling_kelvin = 0;
};

Band temperature_band(const StateSurvey& state, const RunPhysics& physics, const Thermostat& thermostat) {
  // Potential energy holds up to three times the heat that the velocities do.
  constexpr double kHeatCapacity = 4;
  constexpr double kSettled = 0.01;
  double coldest = thermostat.kelvin;
  double warmest = thermostat.kelvin;
  for (const double kelvin : state.thermostat_kelvins) {
    coldest = std::min(coldest, kelvin);
    warmest = std::max(warmest, kelvin);
  }
  const double age_ps = std::max(0.0, state.head.time_ps - physics.origin.time_ps);
  const double memory = std::exp(-std::max(0.0, thermostat.rate_per_ps) * age_ps / kHeatCapacity);
  const double excess =
      physics.first_kelvin + kStrainKelvin + kelvin_of(kStrainEnergy, physics.mechanics.freedom());
  return {thermostat.warms_at_once || memory < kSettled ? coldest * (1 - memory) / thermostat.margin : 0,
          (warmest + excess * memory) * thermostat.margin + kSlackKelvin};
}

void check_temperature(const StateSurvey& state, const RunPhysics& physics, const Thermostat& thermostat) {
  const Mechanics& mechanics = physics.mechanics;
  const Band band = temperature_band(state, physics, thermostat);
  // Noise leaves some motion along constraints. Drude particles and the centre of mass may have none.
  const double most = mechanics.freedom() + static_cast<double>(mechanics.constraint_count) / 4;
  const double fewest = mechanics.freedom() - 3 * static_cast<double>(mechanics.drude_particles + 1);
  const double heat = kelvin_of(state.kinetic_energy, most) / band.ceiling_kelvin;
  const double cold = kelvin_of(state.kinetic_energy, std::max(1.0, fewest)) / band.floor_kelvin;
  const bool too_hot = !mechanics.driven && heat > 1 && !is_fluctuation(heat, most);
  if (too_hot || (fewest > 0 && band.floor_kelvin > 0 && cold < 1 && !is_fluctuation(cold, fewest))) {
    const double kelvin = kelvin_of(state.kinetic_energy, mechanics.freedom());
    const bool held = thermostat.rate_per_ps > 0;
    throw Error("has a temperature of {:.4g} K, but {} {:.4g} K", kelvin,
                held ? "its thermostat is at" : "its trajectory began at",
                held ? thermostat.kelvin : physics.first_kelvin);
  }
  if (const double ratio = kelvin_of(state.runaway_energy, 3) / band.ceiling_kelvin;
      !mechanics.driven && ratio > 1 && !is_fluctuation(ratio, 3)) {
    throw Error("has an atom at {:.4g} nm/ps, which its temperature cannot explain", state.top_speed);
  }
}

void check_velocities(const StateSurvey& state, const RunPhysics& physics, const Scheme& scheme) {
  constexpr double kLongestStrideNm = 10;
  constexpr double kUsualStepPs = 0.001;
  constexpr double kFreedomToCompare = 30;
  if (scheme.inertial) {
    check_temperature(state, physics, scheme.thermostat.value_or(Thermostat()));
  }
  if (state.top_speed * std::abs(scheme.step_ps.value_or(kUsualStepPs)) > kLongestStrideNm) {
    throw Error("has an atom at {:.4g} nm/ps, which is more than {} nm a step", state.top_speed,
                kLongestStrideNm);
  }
  if (scheme.inertial && state.top_speed == 0 && physics.mechanics.mobile_atoms > 1) {
    throw Error("has every atom at rest");
  }
  const double recorded = state.recorded_kinetic_energy.value_or(state.kinetic_energy);
  if (scheme.plain_kinetic_energy && physics.mechanics.freedom() >= kFreedomToCompare &&
      std::abs(state.kinetic_energy - recorded) > 1 + std::min(state.kinetic_energy, recorded)) {
    throw Error("records a kinetic energy of {:.4g} kJ/mol, but its velocities have {:.4g}", recorded,
                state.kinetic_energy);
  }
}

void check_constraints(const StateSurvey& state, const Scheme& scheme) {
  // A barostat's move, or the wall around a Drude particle, may follow the solver.
  constexpr double kMostStrain = 0.03;
  if (scheme.constraint_tolerance && state.strain > kMostStrain + 10 * *scheme.constraint_tolerance) {
    throw Error("breaks the constraint between atoms {} and {} by {:.3g}% of its length",
                state.strained.earlier, state.strained.later, 100 * state.strain);
  }
}

void check_spread(const StateSurvey& state, const RunPhysics& physics) {
  // Particles that do not feel each other may have been put on one spot.
  const std::vector<Vec3>& first = physics.origin.positions;
  const bool began_stacked = first.size() < 3 || distance(first.front(), first.back()) < kStackedDistance;
  const std::int64_t drudes = physics.mechanics.drude_particles;
  if (!began_stacked && 2 * (state.stacked - drudes) >= physics.mechanics.mobile_atoms - drudes) {
    throw Error("has {} of its {} atoms on top of another", state.stacked + 1, state.positions);
  }
}

void check_box(const Box& box, const RunPhysics& physics) {
  // Diamond has 176.
  constexpr double kMostAtomsPerCubicNm = 300;
  // OpenMM's own allowance.
  constexpr double kEdgeSlack = 0.999999;
  const Mechanics& mechanics = physics.mechanics;
  const Box& first = physics.origin.box;
  const auto size = [](const Box& of) {
    return fmt::format("{:.4g} x {:.4g} x {:.4g} nm", of[0][0], of[1][1], of[2][2]);
  };
  if (coincide(box, first)) {
    return;
  }
  if (!mechanics.has_barostat) {
    throw Error("has a box of {}, which changed from {} without a barostat", size(box), size(first));
  }
  const double density =
      static_cast<double>(mechanics.mobile_atoms - mechanics.drude_particles) / volume_of(box);
  if (std::min({box[0][0], box[1][1], box[2][2]}) <= kEdgeSlack * mechanics.least_edge_nm ||
      (density > kMostAtomsPerCubicNm && volume_of(box) < volume_of(first) / 2)) {
    throw Error("has a box that has collapsed from {} to {}", size(first), size(box));
  }
  if (box[0][1] != 0 || box[0][2] != 0 || box[1][2] != 0) {
    throw Error("has a box that is not in the form that OpenMM keeps");
  }
}

void check_motion(const Origin& end, const Origin& origin, const Scheme& scheme) {
  // In less time, or far from the origin, an atom may move by less than single precision can show.
  constexpr double kLeastPs = 1e-4;
  constexpr double kMostRoundingNm = 1e-5;
  if (scheme.motion == Scheme::Motion::kPerhapsNone || end.positions.empty() ||
      (end.time_ps != origin.time_ps && std::abs(end.time_ps - origin.time_ps) < kLeastPs)) {
    return;
  }
  std::size_t still = 0;
  for (std::size_t atom = 0; atom < std::min(end.positions.size(), origin.positions.size()); ++atom) {
    const Vec3& from = origin.positions[atom];
    still += coincide(from, end.positions[atom]) && distance(from, end.positions[atom]) < kMostRoundingNm;
  }
  if (still == end.positions.size() ||
      (scheme.motion == Scheme::Motion::kAllAtoms && 2 * still > end.positions.size())) {
    throw Error("has atoms that have not moved since the unit began");
  }
}

void check_time(double time_ps, std::int64_t step, const Origin& origin, const Scheme& scheme) {
  const double elapsed = time_ps - origin.time_ps;
  if (!scheme.step_ps) {
    if (elapsed <= 0 && scheme.motion != Scheme::Motion::kPerhapsNone) {
      throw Error("is at {:.10g} ps, but the unit began at {:.10g} ps", time_ps, origin.time_ps);
    }
    return;
  }
  // The time is a sum, which is rounded at every step.
  const double due = static_cast<double>(step) * *scheme.step_ps;
  const double rounding = static_cast<double>(step) * std::numeric_limits<double>::epsilon() * time_ps;
  if (std::abs(elapsed - due) > 1e-4 * std::abs(due) + std::abs(rounding)) {
    throw Error("is at {:.10g} ps instead of {:.10g} ps", time_ps, origin.time_ps + due);
  }
}

}  // namespace

bool Timeline::allows(std::int64_t step, double time_ps) const {
  const double slack = 1e-4 * std::abs(last_ps - first_ps) + kFloatRounding * std::abs(last_ps) +
                       kFloatRounding * std::abs(first_ps);
  if (step == last_step || (has_start && even_steps)) {
    const double share = static_cast<double>(step) / static_cast<double>(last_step);
    return std::abs(time_ps - std::lerp(first_ps, last_ps, share)) <= slack;
  }
  return std::isfinite(time_ps) && (!has_start || (time_ps >= std::min(first_ps, last_ps) - slack &&
                                                   time_ps <= std::max(first_ps, last_ps) + slack));
}

Timeline check_physics(const StateSurvey& state, std::int64_t step, const RunPhysics& physics,
                       const std::optional<Origin>& origin) {
  const std::size_t current = state.current_scheme.value_or(physics.current_scheme);
  const Scheme& scheme = physics.schemes.size() == 1        ? physics.schemes.front()
                         : current < physics.schemes.size() ? physics.schemes[current]
                                                            : kUnknownScheme;
  if (origin) {
    check_motion(state.head, *origin, scheme);
    check_time(state.head.time_ps, step, *origin, scheme);
  }
  check_box(state.head.box, physics);
  check_spread(state, physics);
  check_constraints(state, scheme);
  check_velocities(state, physics, scheme);
  return {origin ? origin->time_ps : state.head.time_ps, state.head.time_ps, step, scheme.step_ps.has_value(),
          origin.has_value()};
}

}  // namespace pleat::server
