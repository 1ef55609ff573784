#pragma once

#include <string>

#include "model/nonbonded.h"

namespace pleat::fast {

/// The constants and the polynomials that kernels/ewald.cuh needs. The polynomials are closer to the
/// functions than single precision can show.
std::string ewald_source(const Nonbonded& nonbonded);

}  // namespace pleat::fast
