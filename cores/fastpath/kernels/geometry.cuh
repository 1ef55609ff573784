// Distances, angles and dihedrals, with their gradients by the points that define them.
#pragma once

#include "common.cuh"

namespace pleat::fast {

template <typename Real, int kPoints>
struct Measure {
  Real value;
  Vector<Real> gradients[kPoints];
};

/// Removes whole box vectors as OpenMM does: c, then b, then a.
inline Double3 nearest_image(const Box& box, Double3 apart) {
  const Lattice<double>& vectors = box.vectors;
  apart -=
      Double3{vectors.cx, vectors.cy, vectors.cz} * rint(apart.z * box.to_fractions.cz * (1 / kWholeBox));
  apart -= Double3{vectors.bx, vectors.by, 0} * rint(apart.y * box.to_fractions.by * (1 / kWholeBox));
  apart.x -= vectors.ax * rint(apart.x * box.to_fractions.ax * (1 / kWholeBox));
  return apart;
}

// Each of these takes the vectors from one point to the next.

template <typename Real>
__forceinline__ Measure<Real, 2> measure(const Vector<Real>& bond) {
  const Real length = sqrt(dot(bond, bond));
  const Vector<Real> along = bond * (length > 0 ? 1 / length : 0);
  return {length, {-along, along}};
}

template <typename Real>
__forceinline__ Measure<Real, 3> measure(const Vector<Real>& first, const Vector<Real>& second) {
  const Vector<Real> normal = cross(second, first);
  const Real sine = sqrt(dot(normal, normal));
  // A straight angle has no gradient.
  const Real bounded = fmax(sine, static_cast<Real>(1e-6));
  const Vector<Real> by_start = cross(normal, first) * (1 / (dot(first, first) * bounded));
  const Vector<Real> by_end = cross(normal, second) * (1 / (dot(second, second) * bounded));
  return {atan2(sine, -dot(first, second)), {by_start, -(by_start + by_end), by_end}};
}

template <typename Real>
struct Dihedral {
  __forceinline__ Dihedral(const Vector<Real>& first, const Vector<Real>& axis, const Vector<Real>& last) {
    const Vector<Real> before = cross(first, axis);
    const Vector<Real> after = cross(axis, last);
    const Real inverse_axis = rsqrt(dot(axis, axis));
    const Real inverse_before = rsqrt(dot(before, before));
    const Real inverse_after = rsqrt(dot(after, after));
    const Real length = dot(axis, axis) * inverse_axis;
    cosine = dot(before, after) * (inverse_before * inverse_after);
    sine = dot(first, after) * length * (inverse_before * inverse_after);
    gradients[0] = before * (-length * inverse_before * inverse_before);
    gradients[3] = after * (length * inverse_after * inverse_after);
    const Vector<Real> lever =
        (gradients[3] * dot(last, axis) - gradients[0] * dot(first, axis)) * (inverse_axis * inverse_axis);
    gradients[1] = lever - gradients[0];
    gradients[2] = -lever - gradients[3];
  }

  Real cosine, sine;
  Vector<Real> gradients[4];
};

template <typename Real>
__forceinline__ Measure<Real, 4> measure(const Vector<Real>& first, const Vector<Real>& axis,
                                         const Vector<Real>& last) {
  const Dihedral<Real> dihedral(first, axis, last);
  const Vector<Real>* gradients = dihedral.gradients;
  return {atan2(dihedral.sine, dihedral.cosine), {gradients[0], gradients[1], gradients[2], gradients[3]}};
}

/// `link(k)` returns the vector from point k to the next.
template <int kPoints, typename Link>
__forceinline__ auto measure_chain(const Link& link) {
  if constexpr (kPoints == 2) {
    return measure(link(0));
  } else if constexpr (kPoints == 3) {
    return measure(link(0), link(1));
  } else {
    return measure(link(0), link(1), link(2));
  }
}

/// OpenMM's `pointdistance`, `pointangle`, `pointdihedral` and `periodicdistance`.
template <bool kPeriodic, int kPoints>
__forceinline__ Measure<double, kPoints> measure_points(const Box& box, const Double3 (&points)[kPoints]) {
  return measure_chain<kPoints>([&](int from) {
    const Double3 apart = points[from + 1] - points[from];
    return kPeriodic ? nearest_image(box, apart) : apart;
  });
}

}  // namespace pleat::fast
