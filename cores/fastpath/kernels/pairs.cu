// Coulomb's direct sum and Lennard-Jones. A warp takes one cluster. It first sifts the inner shells of its
// list for the atoms that are within the cutoff now. Then each lane takes one of those and meets it with all
// eight members, so that no force passes between lanes until the end.
#include "cluster.cuh"
#include "ewald.cuh"
#include "forces.cuh"
#include "switch.cuh"

namespace pleat::fast {

constexpr int kQueueLength = 512;

struct ClusterMemory {
  /// From the centre, with the charge. A wide cluster keeps the bits of the fractions instead.
  Float4 members[kClusterSize];
  Float4 probes[kClusterSize];
  LennardJones lennard_jones[kClusterSize];
  int slots[kClusterSize];
  unsigned queue[kQueueLength];
};

struct Interaction {
  float energy;
  /// The force times r.
  float virial;
};

__forceinline__ Interaction lennard_jones(const Arrays& arrays, const LennardJones& member,
                                          const LennardJones& partner, float r_squared, float inverse_r) {
  const float inverse_squared = inverse_r * inverse_r;
  Interaction result;
  if constexpr (kPairClasses > 0) {
    const PairCoefficients pair =
        arrays.pair_table[__float_as_int(member.size) * kPairClasses + __float_as_int(partner.size)];
    const float sixth = inverse_squared * inverse_squared * inverse_squared;
    const float repulsion = pair.repulsion * sixth;
    const float difference = repulsion - pair.attraction;
    result = {difference * sixth, (difference + repulsion) * (6 * sixth)};
  } else {
    const float ratio = (member.size + partner.size) * inverse_r;
    const float sixth = power<3>(ratio * ratio);
    const float weighted = member.strength * partner.strength * sixth;
    result = {weighted * (sixth - 1), weighted * (12 * sixth - 6)};
  }
  if constexpr (kSwitchDistance < kCutoff) {
    const float r = r_squared * inverse_r;
    const Switch switched = switch_at(r, kSwitchDistance, kCutoff);
    result = {result.energy * switched.kept,
              result.virial * switched.kept + result.energy * r * switched.fall};
  }
  return result;
}

template <bool kWithEnergy>
class ClusterForces {
 public:
  __forceinline__ ClusterForces(const Arrays& arrays, int cluster, ClusterMemory& memory)
      : arrays_(arrays),
        memory_(memory),
        to_nm_(arrays.control->box.to_nm),
        centre_(arrays.clusters[cluster]),
        list_(arrays.partners + static_cast<long long>(cluster) * arrays.partner_room),
        nobody_(~kSlotMask | cluster * kClusterSize) {
    const int member = lane_index() % kClusterSize;
    const int slot = cluster * kClusterSize + member;
    const SortedAtom own = arrays.sorted[slot];
    const LennardJones own_lennard_jones = arrays.sorted_lennard_jones[slot];
    const MemberOrder order(own_lennard_jones);
    const Float3 from_centre = separation(own, centre_);
    const Float3 place = to_nm_ * from_centre;
    is_wide_ = __any_sync(kAllLanes, makes_wide(arrays.control->box, from_centre, kCutoff));
    partners_ = partners_in_reach(own, arrays.sorted_references[slot]);
    with_lennard_jones_ = __popc(order.with_force);
    if (lane_index() < kClusterSize) {
      const int index = order.place(member);
      memory.members[index] = is_wide_ ? Float4{__uint_as_float(own.a), __uint_as_float(own.b),
                                                __uint_as_float(own.c), own.charge}
                                       : Float4{place.x, place.y, place.z, own.charge};
      memory.probes[index] = make_probe(place);
      memory.lennard_jones[index] = own_lennard_jones;
      memory.slots[index] = slot;
    }
    __syncwarp();
  }

  __forceinline__ void run() {
    for (int sifted = 0, queued = 0; sifted < partners_;) {
      sift(sifted, queued);
      const int taken = sifted < partners_ ? queued / kWarp * kWarp : queued;
      __syncwarp();
      if (is_wide_) {
        meet_queue<kClusterSize, true>(taken);
      } else if (kPairClasses == 0 && with_lennard_jones_ <= kClusterSize / 2) {
        meet_queue<kClusterSize / 2, false>(taken);
      } else {
        meet_queue<kClusterSize, false>(taken);
      }
      queued -= taken;
      const unsigned left_over = memory_.queue[(taken + lane_index()) % kQueueLength];
      __syncwarp();
      memory_.queue[lane_index()] = left_over;
      __syncwarp();
    }
    add_member_forces();
    if constexpr (kWithEnergy) {
      add_to_sum(arrays_, kPotentialSum, energy_);
    }
  }

 private:
  /// The bound of control.cuh, for each shell, with this cluster's own moves on one side.
  __forceinline__ int partners_in_reach(const SortedAtom& own, const SortedAtom& reference) const {
    const ListState& list = arrays_.control->list;
    const Float3 move = list.box.to_nm * separation(own, reference);
    const float closing = sqrtf(dot(move, move)) + sqrtf(list.moved_squared);
    int end = centre_.ends[0];
    unrolled<kShells - 1>([&](auto shell) {
      const bool may_enter =
          list.scale * (shell_radius(shell, list.radius) - closing) < kCutoff + kRoundingMargin;
      end = __any_sync(kAllLanes, may_enter) ? centre_.ends[shell + 1] : end;
    });
    return end;
  }

  /// What is read past the end of a list is a valid slot, and is not used.
  static __forceinline__ unsigned read_entry(const unsigned* entry) {
    return kStreamsLists ? __ldcs(entry) : *entry;
  }

  /// Goes on until the list ends or the queue is full. Loads run ahead, since each depends on the one before.
  __forceinline__ void sift(int& sifted, int& queued) {
    constexpr int kSiftDepth = kListStride / kWarp;
    const float reach_squared = is_wide_ ? 1e30F : kCutoffSquared + kRoundingMargin;
    Float4 probes[kClusterSize];
    unrolled<kClusterSize>([&](auto member) { probes[member] = memory_.probes[member]; });
    unsigned entries[kSiftDepth];
    unsigned next_entries[kSiftDepth];
    SortedAtom atoms[kSiftDepth];
    const unsigned* next = list_ + sifted + lane_index();
    unrolled<kSiftDepth>([&](auto part) {
      entries[part] = read_entry(next + part * kWarp);
      next_entries[part] = read_entry(next + kListStride + part * kWarp);
    });
    unrolled<kSiftDepth>([&](auto part) { atoms[part] = arrays_.sorted[entries[part] & kSlotMask]; });
    for (; sifted < partners_ && queued + kListStride <= kQueueLength;
         sifted += kListStride, next += kListStride) {
      Float3 places[kSiftDepth];
      unsigned present[kSiftDepth];
      unrolled<kSiftDepth>([&](auto part) {
        places[part] = separation(atoms[part], centre_);
        present[part] = entries[part];
        entries[part] = next_entries[part];
      });
      if (sifted + kListStride < partners_) {
        unrolled<kSiftDepth>([&](auto part) {
          atoms[part] = arrays_.sorted[entries[part] & kSlotMask];
          next_entries[part] = read_entry(next + 2 * kListStride + part * kWarp);
        });
      }
      unrolled<kSiftDepth>([&](auto part) {
        const bool wanted =
            (nearest_squared(probes, to_nm_ * places[part]) < reach_squared) & (present[part] < ~kSlotMask);
        const unsigned ballot = __ballot_sync(kAllLanes, wanted);
        if (wanted) {
          memory_.queue[queued + votes_before(ballot)] = present[part];
        }
        queued += __popc(ballot);
      });
    }
  }

  struct Partner {
    unsigned entry;
    SortedAtom atom;
    LennardJones lennard_jones;
  };

  __forceinline__ Partner queued_partner(int index, int count) const {
    const unsigned entry = index < count ? memory_.queue[index] : nobody_;
    return {entry, arrays_.sorted[entry & kSlotMask], arrays_.sorted_lennard_jones[entry & kSlotMask]};
  }

  template <int kWithLennardJones, bool kWide>
  __forceinline__ void meet_queue(int count) {
    Partner next = queued_partner(lane_index(), count);
    for (int first = 0; first < count; first += kWarp) {
      const Partner partner = next;
      next = queued_partner(first + kWarp + lane_index(), count);
      const Float3 force = meet<kWithLennardJones, kWide>(partner);
      if (partner.entry < ~kSlotMask) {
        add_force(arrays_, static_cast<int>(partner.entry & kSlotMask), force);
      }
    }
  }

  /// Returns the force on the partner.
  template <int kWithLennardJones, bool kWide>
  __forceinline__ Float3 meet(const Partner& partner) {
    const Float3 place = to_nm_ * separation(partner.atom, centre_);
    Float3 force{};
    float energy = 0;
    unrolled<kClusterSize>([&](auto index) {
      const Float4 member = memory_.members[index];
      const Float3 apart = kWide ? to_nm_ * separation(partner.atom, SortedAtom{__float_as_uint(member.x),
                                                                                __float_as_uint(member.y),
                                                                                __float_as_uint(member.z), 0})
                                 : place - Float3{member.x, member.y, member.z};
      const float r_squared = dot(apart, apart);
      const float inverse_r = rsqrtf(r_squared);
      const float charges = member.w * partner.atom.charge;
      float pair_energy = charges * (inverse_r - kGridEnergyAtZero - grid_energy(r_squared));
      float repulsion;
      if constexpr (index < kWithLennardJones) {
        const Interaction more =
            lennard_jones(arrays_, memory_.lennard_jones[index], partner.lennard_jones, r_squared, inverse_r);
        pair_energy += more.energy;
        repulsion =
            (charges * inverse_r + more.virial) * (inverse_r * inverse_r) - charges * grid_force(r_squared);
      } else {
        repulsion = charges * (inverse_r * inverse_r * inverse_r - grid_force(r_squared));
      }
      const bool counts = (partner.entry >> (kSlotBits + index) & 1) == 0 && r_squared < kCutoffSquared;
      repulsion = counts ? repulsion : 0;
      energy += counts ? pair_energy : 0;
      force += apart * repulsion;
      member_forces_[index] -= apart * repulsion;
    });
    if constexpr (kWithEnergy) {
      energy_ += energy;
    }
    return force;
  }

  /// Each exchange halves the members that a lane still sums for. Four lanes end with each member.
  __forceinline__ void add_member_forces() {
    unrolled<3>([&](auto step) {
      constexpr int kHalf = kClusterSize >> (step + 1);
      const bool upper = (lane_index() & 4 * kHalf) != 0;
      unrolled<3 * kHalf>([&](auto index) {
        float& low = component<index % 3>(member_forces_[index / 3]);
        const float high = component<index % 3>(member_forces_[index / 3 + kHalf]);
        low = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, 4 * kHalf);
      });
    });
    unrolled<6>([&](auto index) {
      float& sum = component<index % 3>(member_forces_[0]);
      sum += __shfl_xor_sync(kAllLanes, sum, 1 + index / 3);
    });
    if (lane_index() % 4 == 0) {
      add_force(arrays_, memory_.slots[lane_index() / 4], member_forces_[0]);
    }
  }

  const Arrays& arrays_;
  ClusterMemory& memory_;
  const Lattice<float> to_nm_;
  const Cluster centre_;
  const unsigned* const list_;
  /// An entry that every member ignores.
  const unsigned nobody_;
  int partners_;
  bool is_wide_;
  int with_lennard_jones_;
  Float3 member_forces_[kClusterSize] = {};
  float energy_ = 0;
};

/// The first warp has no cluster.
template <bool kWithEnergy>
__forceinline__ void add_pair_forces(const Arrays& arrays) {
  __shared__ ClusterMemory memories[kPairThreads / kWarp];
  const int cluster = warp_index() - 1;
  if (cluster < 0) {
    admit_evaluation(arrays);
  } else if (list_is_fit(*arrays.control) & (cluster < arrays.control->list.clusters)) {
    ClusterForces<kWithEnergy>(arrays, cluster, memories[(cluster + 1) % (kPairThreads / kWarp)]).run();
  }
}

extern "C" __global__ void __launch_bounds__(kPairThreads, 4) pair_forces(const Arrays arrays) {
  await_inputs();
  add_pair_forces<false>(arrays);
}

extern "C" __global__ void __launch_bounds__(kPairThreads) pair_energy(const Arrays arrays) {
  await_inputs();
  add_pair_forces<true>(arrays);
}

}  // namespace pleat::fast
