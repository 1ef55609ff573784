// CHARMM's Lennard-Jones for the state tests. OpenMM's CPU platform looks its tables up through Lepton for
// every pair, which takes over ten seconds for 40,000 atoms.
#pragma once

#include <memory>

#include <openmm/Force.h>

namespace pleat::core {

/// Returns a force that computes the same on the host in a fraction of the time, or null unless `force` is a
/// periodic CustomNonbondedForce with tables whose energy is `a / r^12 - b / r^6`. `force` must outlive it.
///
/// It shares no code with the fast path, since it is there to judge that.
std::unique_ptr<OpenMM::Force> quicken_pair_table(const OpenMM::Force& force);

}  // namespace pleat::core
