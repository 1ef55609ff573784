#include "model/tail_quadrature.h"

#include <cmath>
#include <numbers>

namespace pleat::fast {
namespace {

/// A place of Gauss and Legendre's rule between 0 and 1, and its weight.
std::pair<double, double> gauss_point(unsigned index, unsigned count) {
  double x = std::cos(std::numbers::pi * (index + 0.75) / (count + 0.5));
  double slope = 0;
  for (int round = 0; round < 6; ++round) {
    slope = count * (x * std::legendre(count, x) - std::legendre(count - 1, x)) / (x * x - 1);
    x -= std::legendre(count, x) / slope;
  }
  return {(1 + x) / 2, 1 / ((1 - x * x) * slope * slope)};
}

}  // namespace

std::vector<QuadraturePoint> tail_quadrature(double switch_distance, double cutoff, unsigned count) {
  const double width = cutoff - switch_distance;
  std::vector<QuadraturePoint> points;
  const auto add = [&](double r, double weight) {
    points.push_back({static_cast<float>(r), static_cast<float>(r * r * weight)});
  };
  for (unsigned index = 0; index < count / 2; ++index) {
    const auto [t, weight] = gauss_point(index, count / 2);
    add(cutoff / t, weight * cutoff / (t * t));
    add(switch_distance + t * width, weight * width * t * t * t * (10 + t * (6 * t - 15)));
  }
  return points;
}

}  // namespace pleat::fast
