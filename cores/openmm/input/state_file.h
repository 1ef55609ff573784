// States and integrators as files. For the main thread only.
//
// The core runs only the current member of a CompoundIntegrator, so a Snapshot holds that member's variables.
// The files hold the whole compound's, as OpenMM expects.
#pragma once

#include "simulation/snapshot.h"
#include "unit.h"

namespace pleat::core {

/// Has only what the file has, which must include a position for each atom. Errors name the file.
Snapshot read_state(const fs::path& file, int atoms);

// These two write atomically: bzip2, or a binary state if the name says so.
void write_state(const fs::path& file, const Snapshot& snapshot, const Unit& unit);
/// The unit's integrator, with the global variables and the step size that the snapshot has.
void write_integrator(const fs::path& file, const Snapshot& snapshot, const Unit& unit);

}  // namespace pleat::core
