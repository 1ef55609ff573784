// The PME parameters that a context really uses. Platforms round the grid differently, and the forces of two
// grids differ by far more than rounding, so a state is tested with the grid that made it.
#pragma once

#include <vector>

#include <openmm/Context.h>
#include <openmm/NonbondedForce.h>

namespace pleat::core {

/// Alpha and the grid's three lengths, for Coulomb and then for dispersion, for each NonbondedForce that has
/// PME or LJPME. What does not apply, or is not known, is 0.
using PmeSetup = std::vector<double>;

/// Forces must have been computed.
PmeSetup pme_setup_of(const OpenMM::Context& context, bool is_gpu);
/// What a GPU will most likely choose.
PmeSetup likely_pme_setup(const OpenMM::System& system);

/// Null unless the force has a grid.
const OpenMM::NonbondedForce* with_pme(const OpenMM::Force& force);
/// Fixes the parameters of the `index`th such force, if the setup has them.
void pin_pme(OpenMM::NonbondedForce& force, const PmeSetup& setup, std::size_t index);

}  // namespace pleat::core
