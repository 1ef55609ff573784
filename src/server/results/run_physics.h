// What a run's inputs say about how its atoms must behave. What they leave open is not judged.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pleat/contracts/unitfile/inputs.h"
#include "pleat/contracts/unitfile/xml.h"

#include "formats/geometry.h"

namespace pleat::server {

/// Constraints between atoms that lie further apart than this in the system's order are not checked.
inline constexpr std::size_t kConstraintReach = 4096;

struct Constraint {
  std::uint32_t earlier = 0;
  std::uint32_t later = 0;
  float length_nm = 0;
};

struct Thermostat {
  double kelvin = 0;
  /// It couples to the atoms at least this strongly.
  double rate_per_ps = 0;
  /// It warms every atom at every step, and so leaves none cold for even a moment.
  bool warms_at_once = false;
  /// By this factor a settled system may be warmer or colder.
  double margin = 1.5;
};

struct Mechanics {
  /// In daltons. Virtual sites and fixed atoms have none.
  std::vector<float> masses;
  /// In order of their later atoms.
  std::vector<Constraint> constraints;
  std::int64_t mobile_atoms = 0;
  std::int64_t constraint_count = 0;
  /// These are kept cold, and close to their atoms.
  std::int64_t drude_particles = 0;
  bool holds_centre_still = false;
  bool has_barostat = false;
  /// An external force may do work for ever, as a field does.
  bool driven = false;
  std::optional<Thermostat> andersen;
  /// Twice the cutoff of a periodic system; otherwise 0.
  double least_edge_nm = 0;

  /// Degrees of freedom; at least 1.
  double freedom() const { return std::max(1.0, static_cast<double>(3 * mobile_atoms - constraint_count)); }
};

/// One integrator.
struct Scheme {
  /// Nothing if it varies.
  std::optional<double> step_ps;
  std::optional<Thermostat> thermostat;
  /// Its velocities carry the kinetic energy. A Brownian integrator's are only displacements over a step.
  bool inertial = true;
  /// The kinetic energy that a State records is that of its velocities, and not half a step ahead of them.
  bool plain_kinetic_energy = false;
  enum class Motion { kAllAtoms, kSomeAtoms, kPerhapsNone } motion = Motion::kAllAtoms;
  /// As a share of the length; nothing if it does not keep the constraints.
  std::optional<double> constraint_tolerance;
};

inline constexpr Scheme kUnknownScheme{.inertial = false, .motion = Scheme::Motion::kPerhapsNone};

/// Where a unit began.
struct Origin {
  double time_ps = 0;
  Box box{};
  /// Of the first few thousand atoms that have mass.
  std::vector<Vec3> positions;
};

struct RunPhysics {
  Mechanics mechanics;
  /// One, or the members of a CompoundIntegrator.
  std::vector<Scheme> schemes;
  std::size_t current_scheme = 0;
  /// That of generation 0.
  Origin origin;
  double first_kelvin = 0;

  std::size_t bytes() const;
};

Mechanics read_mechanics(const fs::path& system, unitfile::Values values);

/// Of inputs that the server has stored. `drawn_kelvin` is 0 if the clones keep the state's velocities.
RunPhysics read_run_physics(const unitfile::Inputs& inputs, double drawn_kelvin);

/// 0 if the integrator does not say, or cannot be read.
double step_ps_of(const fs::path& integrator);

}  // namespace pleat::server
