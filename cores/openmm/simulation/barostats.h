// What a barostat has counted and learnt, which OpenMM saves neither in a State nor in a checkpoint.
#pragma once

#include <openmm/Context.h>

#include "input/xml_nodes.h"

namespace pleat::core {

/// Adds a child to `carryover` for each barostat.
void save_barostats(OpenMM::Context& context, Node& carryover);
/// A barostat that `carryover` does not describe soundly stays as it is.
void restore_barostats(OpenMM::Context& context, const Node& carryover);

}  // namespace pleat::core
