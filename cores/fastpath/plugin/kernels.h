// OpenMM's kernels, as thin fronts for the engine.
#pragma once

#include <openmm/Platform.h>

namespace pleat::fast {

/// Those that read and write the state, and those of the integrators.
void register_state_kernels(OpenMM::Platform& platform);
/// The engine computes all forces together, so these do nothing. They let OpenMM check each force as usual.
void register_force_kernels(OpenMM::Platform& platform);

}  // namespace pleat::fast
