// The integral behind a long-range correction.
#pragma once

#include <vector>

#include "kernels/layout.h"

namespace pleat::fast {

/// Points for the integral of r^2 times all of an energy that a switch and a cutoff leave out. Half of them
/// lie beyond the cutoff, where the rule runs over cutoff / r, in which Lennard-Jones is a polynomial.
std::vector<QuadraturePoint> tail_quadrature(double switch_distance, double cutoff, unsigned count);

}  // namespace pleat::fast
