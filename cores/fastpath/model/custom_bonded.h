#pragma once

#include "model/bonded.h"

namespace pleat::fast {

/// Adds the custom bond, angle, torsion, external, compound and centroid forces, and writes their formulas.
void read_custom_bonded(const OpenMM::System& system, ForceFormulas& formulas, Bonded& result);

}  // namespace pleat::fast
