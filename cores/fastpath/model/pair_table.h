// Lennard-Jones with its own coefficients for each pair of atom types, as CHARMM and NBFIX need.
#pragma once

#include <openmm/CustomNonbondedForce.h>
#include <openmm/NonbondedForce.h>

#include "model/nonbonded.h"

namespace pleat::fast {

/// Takes in a force whose energy is `a / r^12 - b / r^6` for every pair, however its expression says so. The
/// table that this makes also holds the Lennard-Jones of `standard`. Throws Unsupported for any other force.
void add_pair_table(const OpenMM::CustomNonbondedForce& custom, const OpenMM::NonbondedForce& standard,
                    Nonbonded& result);

}  // namespace pleat::fast
