// What the search and the pair kernel share. In both, a warp works for one cluster, and lane l loads its atom
// l % 8.
#pragma once

#include "control.cuh"

namespace pleat::fast {

constexpr unsigned kSlotMask = (1U << kSlotBits) - 1;

struct alignas(16) Float4 {
  float x, y, z, w;
};

/// The atoms with a Lennard-Jones force come first in a cluster, so that the others can skip it.
struct MemberOrder {
  explicit MemberOrder(const LennardJones& own)
      : with_force(__ballot_sync(kAllLanes, __float_as_int(own.strength) != 0) & ((1U << kClusterSize) - 1)) {
  }

  int place(int member) const {
    const int before = __popc(with_force & ((1U << member) - 1));
    return (with_force >> member & 1) != 0 ? before : __popc(with_force) + member - before;
  }

  unsigned ignore_bit(int member) const { return 1U << (kSlotBits + place(member)); }

  unsigned with_force;
};

/// Whether the image of a partner that is nearest to the cluster's centre might not be the one that is within
/// `reach` of this member. Such a cluster is called wide, and finds the image for each pair. So does one that
/// is too long for the rounding in `nearest_squared`.
inline bool makes_wide(const Box& box, const Float3& from_centre, float reach) {
  const auto crosses = [&](float fraction, float inverse_width) {
    return fabsf(fraction) * static_cast<float>(1 / kWholeBox) + reach * inverse_width > 0.4995F;
  };
  const Float3 nm = box.to_nm * from_centre;
  return crosses(from_centre.x, box.inverse_width.x) | crosses(from_centre.y, box.inverse_width.y) |
         crosses(from_centre.z, box.inverse_width.z) | (dot(nm, nm) > 4);
}

/// With this, the squared distance from a point p is p.p + (x, y, z).p + w.
inline Float4 make_probe(const Float3& member) {
  return {-2 * member.x, -2 * member.y, -2 * member.z, dot(member, member)};
}

/// The squared distance to the nearest member, to well within `kRoundingMargin`.
__forceinline__ float nearest_squared(const Float4 (&probes)[kClusterSize], const Float3& point) {
  float least = 0;
  unrolled<kClusterSize>([&](auto member) {
    const Float4& probe = probes[member];
    const float value = probe.x * point.x + (probe.y * point.y + (probe.z * point.z + probe.w));
    least = member == 0 ? value : fminf(least, value);
  });
  return least + point.x * point.x + point.y * point.y + point.z * point.z;
}

/// No member was nearer than this to any atom of a later shell when the list was built.
inline float shell_radius(int shell, float list_radius) {
  return kCutoff + (list_radius - kCutoff) * (0.25F + 0.2F * static_cast<float>(shell));
}

}  // namespace pleat::fast
