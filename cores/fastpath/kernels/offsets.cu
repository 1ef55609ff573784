// Gives the sorted atoms the charges and sizes that the Context's parameters ask for, before an evaluation.
#include "control.cuh"
#include "offsets.cuh"

namespace pleat::fast {

/// It also sums the parts of Ewald's constant energy that vary with these charges.
extern "C" __global__ void apply_offsets(const Arrays arrays, const bool with_energy) {
  await_inputs();
  double energy = 0;
  if (thread_index() < arrays.offset_atom_count && references_are_fit(*arrays.control)) {
    const OffsetAtom own = arrays.offset_atoms[thread_index()];
    const int slot = arrays.references[own.atom].slot;
    const Offset now = with_offsets(arrays, own.offsets);
    const auto charge = static_cast<float>(now.charge);
    arrays.sorted[slot].charge = charge;
    if (own.varies_lennard_jones) {
      // Never +0, so that the atom keeps its place in its cluster for the life of the list.
      const float strength = now.epsilon > 0 ? 2 * sqrtf(static_cast<float>(now.epsilon)) : -0.0F;
      arrays.sorted_lennard_jones[slot] = {static_cast<float>(now.sigma / 2), strength};
    }
    if (!(fabs(now.charge) <= arrays.charge_limit)) {
      arrays.control->fault = Fault::kHugeCharge;
    }
    energy = power<2>(static_cast<double>(charge)) * (-0.5641895835477563 * kAlpha);
    if (thread_index() == 0) {
      energy -= power<2>(with_offsets(arrays, arrays.net_charge).charge) * (kPi / (2 * kAlpha * kAlpha)) /
                volume(arrays.control->box);
    }
  }
  if (with_energy) {
    add_to_sum(arrays, kPotentialSum, energy);
  }
}

}  // namespace pleat::fast
