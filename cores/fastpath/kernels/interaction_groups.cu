// The forces of a CustomNonbondedForce with interaction groups, such as a soft core between a ligand and all
// else. The host lists the unit's in `GroupedForces`.
//
// They need no list. Each atom of a group's smaller set looks, at every step, through the cells in which an
// atom that is now within the cutoff can have been when the atoms were sorted.
#include "control.cuh"
#include "forces.cuh"
#include "switch.cuh"
#include "window.cuh"

namespace pleat::fast {

/// What a formula sees of two atoms.
struct AtomPair {
  float parameter(int atom, int index) const { return parameters[atom][index]; }
  DerivativeSums derivatives() const { return sums; }

  const float* parameters[2];
  DerivativeSums sums;
};

/// One warp's share of a seeker's partners.
template <typename Force>
class SeekerForces {
 public:
  __forceinline__ SeekerForces(const Arrays& arrays, const Seeker& seeker)
      : arrays_(arrays),
        seeker_(seeker),
        atoms_(arrays.grouped_atoms + static_cast<long long>(seeker.force) * arrays.atoms),
        own_(atoms_[seeker.atom]),
        slot_(arrays.references[seeker.atom].slot),
        place_(arrays.sorted[slot_]),
        to_nm_(arrays.control->box.to_nm) {}

  __forceinline__ void run(int first_column, bool with_energy) {
    const ListState& list = arrays_.control->list;
    const float reach = Force::kOwnCutoff / list.scale + sqrtf(list.moved_squared) + kRoundingMargin;
    const auto around = [&](unsigned fraction, float inverse_width, int parts) {
      const float middle = static_cast<float>(fraction) * static_cast<float>(1 / kWholeBox);
      return Window({middle - reach * inverse_width, middle + reach * inverse_width}, parts);
    };
    const Window a = around(place_.a, list.box.inverse_width.x, arrays_.cells_in_column);
    const Window b = around(place_.b, list.box.inverse_width.y, arrays_.columns_b);
    const Window c = around(place_.c, list.box.inverse_width.z, arrays_.columns_c);
    for (int index = first_column; index < b.count * c.count; index += kSeekerWarps) {
      const int column = c.part(index / b.count) * arrays_.columns_b + b.part(index % b.count);
      const int* starts = arrays_.cell_starts + column * (arrays_.cells_in_column + 1);
      const int wrapped = starts[a.wrapped] - starts[0];
      const int count = wrapped + starts[a.first + a.count - a.wrapped] - starts[a.first];
      for (int each = lane_index(); each < count; each += kWarp) {
        meet(each < wrapped ? starts[0] + each : starts[a.first] + each - wrapped);
      }
    }
    const Float3 force{warp_sum(force_.x), warp_sum(force_.y), warp_sum(force_.z)};
    if (lane_index() == 0) {
      add_force(arrays_, slot_, force);
    }
    if (with_energy) {
      add_to_sum(arrays_, kPotentialSum, energy_);
    }
  }

 private:
  /// A pair counts once for each group that has it. If both atoms seek it, the lower one takes it.
  __forceinline__ int groups_with(int atom, const GroupedAtom& other) const {
    const unsigned sought = own_.sets & other.sets >> kMostInteractionGroups;
    const unsigned seeking = other.sets & own_.sets >> kMostInteractionGroups;
    int groups = __popc(atom < seeker_.atom ? sought & ~seeking : sought);
    for (int index = seeker_.first_exclusion; index < seeker_.end_exclusion; ++index) {
      groups = arrays_.seeker_exclusions[index] == atom ? 0 : groups;
    }
    return groups;
  }

  __forceinline__ void meet(int slot) {
    const int atom = arrays_.atom_in_slot[slot];
    const Float3 apart = to_nm_ * separation(arrays_.sorted[slot], place_);
    const float r = sqrtf(dot(apart, apart));
    if (slot == slot_ || !(r < Force::kOwnCutoff)) {
      return;
    }
    const GroupedAtom other = atoms_[atom];
    const auto groups = static_cast<float>(groups_with(atom, other));
    if (groups == 0) {
      return;
    }
    Switch switched{1, 0};
    if constexpr (Force::kOwnSwitch < Force::kOwnCutoff) {
      switched = switch_at(r, Force::kOwnSwitch, Force::kOwnCutoff);
    }
    const float* const table = arrays_.grouped_parameters;
    const AtomPair pair{{table + own_.parameters, table + other.parameters},
                        {arrays_.derivatives, groups * switched.kept}};
    float slope = 0;
    const float energy = groups * Force::energy(r, pair, *arrays_.globals, slope);
    const float pull = groups * slope * switched.kept - energy * switched.fall;
    const Float3 force = apart * (r > 0 ? pull / r : 0);
    energy_ += energy * switched.kept;
    force_ += force;
    add_force(arrays_, slot, -force);
  }

  const Arrays& arrays_;
  const Seeker seeker_;
  const GroupedAtom* const atoms_;
  const GroupedAtom own_;
  const int slot_;
  const SortedAtom place_;
  const Lattice<float> to_nm_;
  Float3 force_{};
  float energy_ = 0;
};

/// `kSeekerWarps` warps for each seeker.
extern "C" __global__ void grouped_forces(const Arrays arrays, const bool with_energy) {
  await_inputs();
  const int warp = warp_index();
  if (references_are_fit(*arrays.control)) {
    const Seeker seeker = arrays.seekers[warp / kSeekerWarps];
    visit_kind(GroupedForces(), seeker.force, [&]<typename Force>() {
      SeekerForces<Force>(arrays, seeker).run(warp % kSeekerWarps, with_energy);
    });
  }
}

/// A warp for each class of pair, and a lane for each point of its integral.
extern "C" __global__ void long_range_correction(const Arrays arrays) {
  await_inputs();
  const int index = warp_index();
  if (index >= arrays.pair_class_count || !references_are_fit(*arrays.control)) {
    return;
  }
  const PairClass pairs = arrays.pair_classes[index];
  const QuadraturePoint point = arrays.quadrature[pairs.force * kWarp + lane_index()];
  const double weight = pairs.weight * point.weight / volume(arrays.control->box);
  const float* const table = arrays.grouped_parameters;
  const AtomPair pair{{table + pairs.parameters[0], table + pairs.parameters[1]},
                      {arrays.derivatives, weight}};
  visit_kind(GroupedForces(), pairs.force, [&]<typename Force>() {
    float slope = 0;
    add_to_sum(arrays, kPotentialSum, weight * Force::energy(point.r, pair, *arrays.globals, slope));
  });
}

}  // namespace pleat::fast
