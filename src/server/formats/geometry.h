// Vectors as OpenMM's files hold them: in nm, or in nm/ps.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace pleat::server {

using Vec3 = std::array<double, 3>;
/// Its three edges. The first lies along x and the second in the xy plane.
using Box = std::array<Vec3, 3>;

/// A few roundings of a float, as a share of its value.
inline constexpr double kFloatRounding = 5e-7;

inline double squared_length(const Vec3& vector) {
  return vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2];
}

inline double distance(const Vec3& from, const Vec3& to) {
  return std::sqrt(squared_length({to[0] - from[0], to[1] - from[1], to[2] - from[2]}));
}

inline double largest_component(const Vec3& vector) {
  return std::max({std::abs(vector[0]), std::abs(vector[1]), std::abs(vector[2])});
}

/// No further apart than `slack` and what single precision loses.
inline bool coincide(const Vec3& left, const Vec3& right, double slack = 0) {
  return distance(left, right) <= slack + kFloatRounding * largest_component(left);
}

inline bool coincide(const Box& left, const Box& right) {
  return std::ranges::equal(left, right, [](const Vec3& a, const Vec3& b) { return coincide(a, b, 1e-5); });
}

inline double volume_of(const Box& box) {
  return box[0][0] * box[1][1] * box[2][2];
}

}  // namespace pleat::server
