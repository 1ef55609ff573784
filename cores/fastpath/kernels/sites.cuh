// Virtual sites: where one lies, and how its force passes to the atoms that place it. Each kind is a template
// of the site's and its parents' numbers in their group, and of where its parameters begin.
#pragma once

#include "common.cuh"

namespace pleat::fast {

/// A group's parameters lie `kWarp` apart.
template <int kFirst>
struct SiteParameters {
  double operator[](int index) const { return all[(kFirst + index) * kWarp]; }

  const double* all;
};

/// The sum of the parents' positions, with the weights that begin at `first`.
template <int... kParents, typename Weights>
__forceinline__ Double3 weighted_sum(const Double3* positions, const Weights& weights, int first) {
  Double3 sum{};
  ((sum += positions[kParents] * weights[first++]), ...);
  return sum;
}

template <int... kParents, typename Weights>
__forceinline__ void share_out(Float3* forces, const Float3& force, const Weights& weights, int first) {
  ((forces[kParents] += force * static_cast<float>(weights[first++])), ...);
}

template <int kFirst, int kSite, int... kParents>
struct AverageSite {
  static __forceinline__ void place(Double3* positions, const double* parameters) {
    positions[kSite] = weighted_sum<kParents...>(positions, SiteParameters<kFirst>{parameters}, 0);
  }

  static __forceinline__ void pass_on(const Double3* /*positions*/, const double* parameters,
                                      Float3* forces) {
    share_out<kParents...>(forces, forces[kSite], SiteParameters<kFirst>{parameters}, 0);
  }
};

/// The parameters weigh the two arms and their cross product.
template <int kFirst, int kSite, int kApex, int kLeft, int kRight>
struct OutOfPlaneSite {
  static __forceinline__ void place(Double3* positions, const double* parameters) {
    const SiteParameters<kFirst> weights{parameters};
    const Double3 left = positions[kLeft] - positions[kApex];
    const Double3 right = positions[kRight] - positions[kApex];
    positions[kSite] =
        positions[kApex] + left * weights[0] + right * weights[1] + cross(left, right) * weights[2];
  }

  static __forceinline__ void pass_on(const Double3* positions, const double* parameters, Float3* forces) {
    const auto weighted = [&](int index) {
      return forces[kSite] * static_cast<float>(SiteParameters<kFirst>{parameters}[index]);
    };
    const Float3 on_left =
        weighted(0) + cross(convert<float>(positions[kRight] - positions[kApex]), weighted(2));
    const Float3 on_right =
        weighted(1) + cross(weighted(2), convert<float>(positions[kLeft] - positions[kApex]));
    forces[kLeft] += on_left;
    forces[kRight] += on_right;
    forces[kApex] += forces[kSite] - on_left - on_right;
  }
};

/// The parameters are the position in the frame, and then the parents' weights for its origin, x and y.
template <int kFirst, int kSite, int... kParents>
class LocalSite {
 public:
  static __forceinline__ void place(Double3* positions, const double* parameters) {
    const SiteParameters<kFirst> weights{parameters};
    const Frame frame(positions, weights);
    positions[kSite] = weighted_sum<kParents...>(positions, weights, kOrigin) + frame.x * weights[0] +
                       cross(frame.z, frame.x) * weights[1] + frame.z * weights[2];
  }

  static __forceinline__ void pass_on(const Double3* positions, const double* parameters, Float3* forces) {
    const SiteParameters<kFirst> weights{parameters};
    const Frame frame(positions, weights);
    const Double3 force = convert<double>(forces[kSite]);
    const auto through_unit = [](const Double3& pull, const Double3& unit, double inverse_length) {
      return (pull - unit * dot(unit, pull)) * inverse_length;
    };
    const Double3 on_x =
        through_unit(force * weights[0] + cross(force, frame.z) * weights[1], frame.x, frame.inverse_x);
    const Double3 on_z =
        through_unit(force * weights[2] + cross(frame.x, force) * weights[1], frame.z, frame.inverse_z);
    share_out<kParents...>(forces, forces[kSite], weights, kOrigin);
    share_out<kParents...>(forces, convert<float>(on_x + cross(frame.raw_y, on_z)), weights, kX);
    share_out<kParents...>(forces, convert<float>(cross(on_z, frame.raw_x)), weights, kY);
  }

 private:
  static constexpr int kOrigin = 3;
  static constexpr int kX = kOrigin + sizeof...(kParents);
  static constexpr int kY = kX + sizeof...(kParents);

  struct Frame {
    __forceinline__ Frame(const Double3* positions, const SiteParameters<kFirst>& weights)
        : raw_x(weighted_sum<kParents...>(positions, weights, kX)),
          raw_y(weighted_sum<kParents...>(positions, weights, kY)),
          inverse_x(inverse_length(raw_x)),
          inverse_z(inverse_length(cross(raw_x, raw_y))),
          x(raw_x * inverse_x),
          z(cross(raw_x, raw_y) * inverse_z) {}

    /// A site on the line of a bond may have a frame with no z.
    static double inverse_length(const Double3& vector) {
      return dot(vector, vector) > 0 ? rsqrt(dot(vector, vector)) : 0;
    }

    Double3 raw_x, raw_y;
    double inverse_x, inverse_z;
    Double3 x, z;
  };
};

/// The sites are listed after any others that they depend on.
template <typename... Sites>
__forceinline__ void place_sites(Kinds<Sites...> /*sites*/, [[maybe_unused]] Double3* positions,
                                 [[maybe_unused]] const double* parameters) {
  (Sites::place(positions, parameters), ...);
}

inline void pass_forces_on(Kinds<> /*sites*/, const Double3* /*positions*/, const double* /*parameters*/,
                           Float3* /*forces*/) {}

template <typename Site, typename... Later>
__forceinline__ void pass_forces_on(Kinds<Site, Later...> /*sites*/, const Double3* positions,
                                    const double* parameters, Float3* forces) {
  pass_forces_on(Kinds<Later...>(), positions, parameters, forces);
  Site::pass_on(positions, parameters, forces);
}

}  // namespace pleat::fast
