// Puts a saved state into a context, which may have been made for a slightly different system or integrator.
#pragma once

#include <string>
#include <vector>

#include <openmm/Context.h>

#include "snapshot.h"

namespace pleat::core {

/// Loads all that is portable but the carryover. Returns the names of the parameters and integrator variables
/// that the context does not have; those that the snapshot does not have stay as they are.
std::vector<std::string> load_state(OpenMM::Context& context, const Snapshot& snapshot);

}  // namespace pleat::core
