#include "model/ewald_fit.h"

#include <functional>
#include <numbers>

#include "model/code_writer.h"
#include "support.h"

namespace pleat::fast {
namespace {

using Precise = long double;

constexpr int kNodes = 48;
/// Beyond this the rounding of the powers outgrows what they add. It allows a tolerance of 1e-7.
constexpr int kMostTerms = 22;
/// The most that a fit may leave out, as a share of the function's largest value.
constexpr Precise kFitError = 6e-8;

/// Both functions follow from the integral of t^(2 n) exp(-z t^2) over t from 0 to 1, where z is (alpha r)^2.
/// This series for it has only positive terms.
Precise boys_function(int n, Precise z) {
  Precise term = 1.0L / (2 * n + 1);
  Precise total = 0;
  for (int k = 1; k < 400; ++k) {
    total += term;
    term *= 2 * z / (2 * n + 2 * k + 1);
  }
  return total * std::exp(-z);
}

/// The coefficients of Chebyshev's polynomials on [-1, 1], as far as they matter.
std::vector<Precise> chebyshev_series(const std::function<Precise(Precise)>& function) {
  std::vector<Precise> series(kNodes);
  Precise largest = 0;
  for (int node = 0; node < kNodes; ++node) {
    const Precise angle = std::numbers::pi_v<Precise> * (node + 0.5L) / kNodes;
    const Precise value = function(std::cos(angle));
    largest = std::max(largest, std::abs(value));
    for (int order = 0; order < kNodes; ++order) {
      series[order] += value * std::cos(order * angle) * (order == 0 ? 1 : 2) / kNodes;
    }
  }
  for (Precise dropped = 0;
       series.size() > 1 && (dropped += std::abs(series.back())) < kFitError * largest;) {
    series.pop_back();
  }
  return series;
}

/// From the power 0 up.
std::vector<Precise> to_powers(const std::vector<Precise>& series) {
  std::vector<Precise> powers(series.size());
  std::vector<Precise> previous(series.size() + 1);
  std::vector<Precise> present(series.size() + 1);
  // The recurrence holds from order 0 if it is begun with the polynomial of order -1, which is x.
  previous[1] = present[0] = 1;
  for (const Precise weight : series) {
    for (std::size_t power = 0; power < powers.size(); ++power) {
      powers[power] += weight * present[power];
      previous[power] = (power > 0 ? 2 * present[power - 1] : 0) - previous[power];
    }
    std::swap(previous, present);
  }
  return powers;
}

/// A polynomial in r^2, about the middle of its range.
std::string polynomial_source(std::string_view name, double cutoff,
                              const std::function<Precise(Precise)>& function) {
  const Precise centre = static_cast<float>(cutoff * cutoff / 2);
  const std::vector<Precise> powers =
      to_powers(chebyshev_series([&](Precise x) { return function(centre * (1 + x)); }));
  if (powers.size() > kMostTerms) {
    lack("an Ewald error tolerance below 1e-7");
  }
  std::string coefficients;
  for (auto power = std::ssize(powers) - 1; power >= 0; --power) {
    coefficients += literal(static_cast<double>(powers[power] / std::pow(centre, power))) + "F, ";
  }
  return fmt::format(R"(struct {} {{
  static constexpr int kTerms = {};
  static constexpr float kCentre = {}F;
  static constexpr float coefficient(int term) {{
    constexpr float kAll[] = {{{}}};
    return kAll[term];
  }}
}};
)",
                     name, powers.size(), literal(static_cast<double>(centre)), coefficients);
}

}  // namespace

std::string ewald_source(const Nonbonded& nonbonded) {
  const Precise alpha = nonbonded.alpha;
  const Precise at_zero = 2 * alpha * std::numbers::inv_sqrtpi_v<Precise>;
  const auto force = [&](Precise r_squared) {
    return 2 * at_zero * alpha * alpha * boys_function(1, alpha * alpha * r_squared);
  };
  const auto energy = [&](Precise r_squared) {
    return at_zero * (boys_function(0, alpha * alpha * r_squared) - 1) / r_squared;
  };
  return fmt::format("constexpr double kExactCutoff = {};\n", literal(nonbonded.cutoff)) +
         polynomial_source("GridForce", nonbonded.cutoff, force) +
         polynomial_source("GridEnergy", nonbonded.cutoff, energy);
}

}  // namespace pleat::fast
