// The small boxes of water that the self-test folds.
#pragma once

#include <memory>

#include <openmm/State.h>

#include "simulation/model.h"

namespace pleat::core {

inline constexpr double kKnownKelvin = 300;
/// The length of a constrained bond between oxygen and hydrogen.
inline constexpr double kKnownBondNm = 0.09572;
/// A CustomIntegrator leaves the potential energy in this.
inline constexpr const char* kKnownEnergyVariable = "last_energy";

/// Molecule m has the atoms 3 m to 3 m + 2, and is rigid if m is even.
struct KnownSystem {
  std::unique_ptr<Model> model;
  /// Positions only.
  OpenMM::State start;
  int molecules = 0;
  bool has_barostat = false;
};

/// PME, bonds, angles and constraints, with Langevin dynamics.
KnownSystem plain_water();

// Between them these two run every kind of kernel and of term that the fast path has.

/// Every bonded and custom force, every virtual site, offsets, an interaction group and a barostat, in a
/// triclinic box.
KnownSystem restrained_water();
/// Switched Lennard-Jones from a table, with a CustomIntegrator.
KnownSystem tabulated_water();

}  // namespace pleat::core
