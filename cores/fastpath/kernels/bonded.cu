// The bonded forces. The host lists the unit's kinds of term in `TermKinds` and `CentroidKinds`.
#include "control.cuh"
#include "terms.cuh"

namespace pleat::fast {

/// A block loads one patch's atoms, sums their forces in shared memory, and adds each atom's once.
template <bool kWithEnergy>
__forceinline__ void add_bonded_forces(const Arrays& arrays) {
  __shared__ PatchMemory memory;
  const Patch patch = arrays.patches[block_index()];
  const int own = thread_in_block();
  if (!references_are_fit(*arrays.control)) {
    return;
  }
  if (own < patch.atoms) {
    const int atom = arrays.patch_atoms[patch.first_atom + own];
    const Double3 position = arrays.positions.get(atom);
    const Float3 high = convert<float>(position);
    memory.slots[own] = arrays.references[atom].slot;
    memory.high[own] = high;
    memory.low[own] = convert<float>(position - convert<double>(high));
    memory.forces[own] = {};
  }
  __syncthreads();
  float energy = 0;
  for (int index = own / kWarp; index < patch.rows; index += kPatchAtoms / kWarp) {
    const Row row = arrays.term_rows[patch.first_row + index];
    if (lane_index() < row.count) {
      visit_kind(TermKinds(), row.kind, [&]<typename Kind>() {
        const typename Kind::Source term(arrays, memory, arrays.term_words + row.first + lane_index());
        energy += Kind::evaluate(term, *arrays.globals);
      });
    }
  }
  __syncthreads();
  if (own < patch.atoms) {
    add_steps(arrays, memory.slots[own], memory.forces[own]);
  }
  if constexpr (kWithEnergy) {
    add_to_sum(arrays, kPotentialSum, energy);
  }
}

extern "C" __global__ void __launch_bounds__(kPatchAtoms) bonded_forces(const Arrays arrays) {
  await_inputs();
  add_bonded_forces<false>(arrays);
}

extern "C" __global__ void __launch_bounds__(kPatchAtoms) bonded_energy(const Arrays arrays) {
  await_inputs();
  add_bonded_forces<true>(arrays);
}

/// A bond between the centres of groups of atoms. For each group its words hold where that group's members
/// begin and end among all words. A member is an atom and a weight.
class CentroidBond {
 public:
  CentroidBond(const Arrays& arrays, const Row& row) : arrays_(arrays), row_(row) {}

  const Box& box() const { return arrays_.control->box; }
  int integer(int index) const { return static_cast<int>(arrays_.term_words[row_.first_parameter + index]); }
  /// Every thread works the formula out.
  DerivativeSums derivatives() const { return {thread_in_block() == 0 ? arrays_.derivatives : nullptr}; }

  /// The whole block must call it.
  template <int kGroups, typename Formula>
  __forceinline__ double evaluate(Cartesian<kGroups, Formula> /*kind*/, const Values& globals) const {
    Double3 centres[kGroups];
    Double3 gradients[kGroups];
    double inverse_weights[kGroups];
    unrolled<kGroups>([&](auto group) {
      Double3 moment{};
      double total = 0;
      each_member(group, [&](int atom, double weight) {
        moment += arrays_.positions.get(atom) * weight;
        total += weight;
      });
      inverse_weights[group] = 1 / block_sum(total);
      centres[group] =
          Double3{block_sum(moment.x), block_sum(moment.y), block_sum(moment.z)} * inverse_weights[group];
    });
    const double energy = Formula::energy(centres, *this, globals, gradients);
    unrolled<kGroups>([&](auto group) {
      each_member(group, [&](int atom, double weight) {
        add_force(arrays_, arrays_.references[atom].slot,
                  convert<float>(gradients[group] * (-weight * inverse_weights[group])));
      });
    });
    return energy;
  }

 private:
  template <typename Visit>
  __forceinline__ void each_member(int group, const Visit& visit) const {
    const unsigned* words = arrays_.term_words;
    const unsigned end = words[row_.first + 2 * group + 1];
    for (unsigned at = words[row_.first + 2 * group] + 2 * threadIdx.x; at < end; at += 2 * kPatchAtoms) {
      visit(static_cast<int>(words[at]), __uint_as_float(words[at + 1]));
    }
  }

  static double block_sum(double value) {
    __shared__ double partial[kPatchAtoms / kWarp];
    value = warp_sum(value);
    __syncthreads();
    if (lane_index() == 0) {
      partial[thread_in_block() / kWarp] = value;
    }
    __syncthreads();
    return warp_sum(lane_index() < kPatchAtoms / kWarp ? partial[lane_index()] : 0);
  }

  const Arrays& arrays_;
  Row row_;
};

/// A block for each bond.
extern "C" __global__ void __launch_bounds__(kPatchAtoms)
    centroid_forces(const Arrays arrays, const bool with_energy) {
  await_inputs();
  if (!references_are_fit(*arrays.control)) {
    return;
  }
  const Row row = arrays.centroid_rows[block_index()];
  visit_kind(CentroidKinds(), row.kind, [&]<typename Kind>() {
    const double energy = CentroidBond(arrays, row).evaluate(Kind(), *arrays.globals);
    if (with_energy && thread_in_block() == 0) {
      add_exactly<16>(arrays.sums[kPotentialSum * kWarp], energy);
    }
  });
}

}  // namespace pleat::fast
