// A NonbondedForce's parameter offsets, by which free-energy units turn charges on and off.
#pragma once

#include <openmm/NonbondedForce.h>

#include "model/nonbonded.h"

namespace pleat::fast {

/// `result` must already hold the force's particles and exceptions.
void read_offsets(const OpenMM::NonbondedForce& force, ForceFormulas& formulas, Nonbonded& result);

}  // namespace pleat::fast
