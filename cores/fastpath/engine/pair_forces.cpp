#include "engine/pair_forces.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "model/code_writer.h"
#include "model/ewald_fit.h"
#include "support.h"

namespace pleat::fast {
namespace {

constexpr int kSortThreads = 128;
constexpr int kPairThreads = 128;
constexpr double kAtomsInCell = 3;
constexpr int kSearchThreads = 64;
/// The search drafts a list in shared memory, where an entry and its shell take this much.
constexpr int kDraftBytes = 5;
/// What every card has room for. Water needs under half of it with a cutoff of 1.5 nm.
constexpr int kMostPartners = 48 * 128;
/// Beyond this the lists would push all else out of the card's cache, so they are read past it.
constexpr std::size_t kMostAtomsWithCachedLists = 50'000;
/// PME's grid holds this many times the charges that were foreseen, and still a dozen such at one place.
constexpr double kChargeRoom = 4;

}  // namespace

std::string PairForces::list_source() {
  return fmt::format(R"(constexpr int kSearchThreads = {};
#include "decisions.cu"
#include "offsets.cu"
#include "search.cu"
#include "sort.cu"
)",
                     kSearchThreads);
}

std::string PairForces::pair_source(const Nonbonded& nonbonded) {
  return ewald_source(nonbonded) + fmt::format(R"(constexpr float kSwitchDistance = {}F;
constexpr int kPairClasses = {}, kPairThreads = {};
constexpr bool kStreamsLists = {};
#include "pairs.cu"
)",
                                               literal(static_cast<float>(nonbonded.switch_distance)),
                                               nonbonded.classes, kPairThreads,
                                               nonbonded.charges.size() > kMostAtomsWithCachedLists);
}

PairForces::PairForces(Device& device, Arrays& arrays, const SimulationModel& model, CUmodule list,
                       CUmodule pairs)
    : device_(device),
      arrays_(arrays),
      count_atoms_(Device::kernel(list, "count_atoms", kSortThreads)),
      count_columns_(Device::kernel(list, "count_columns", kSortThreads)),
      find_cells_(Device::kernel(list, "find_cells", kSortThreads)),
      gather_cells_(Device::kernel(list, "gather_cells", kSortThreads)),
      place_atoms_(Device::kernel(list, "place_atoms", kSortThreads)),
      apply_offsets_(Device::kernel(list, "apply_offsets", kSortThreads)),
      find_partners_(Device::kernel(list, "find_partners", kSearchThreads,
                                    kSearchThreads / kWarp * kMostPartners * kDraftBytes)),
      pair_forces_(Device::kernel(pairs, "pair_forces", kPairThreads)),
      pair_energy_(Device::kernel(pairs, "pair_energy", kPairThreads)) {
  find_partners_.early_from = pair_forces_.early_from = pair_energy_.early_from = EarlyStart::kAll;
  const Box& box = model.default_box;
  const double density = arrays.atoms / volume(box);
  const double cluster_side = std::cbrt(kClusterSize / density);
  const auto parts = [](double count) {
    return static_cast<int>(std::clamp(std::round(count), 1.0, 1024.0));
  };
  arrays.columns_b = parts(box.vectors.by / cluster_side);
  arrays.columns_c = parts(box.vectors.cz / cluster_side);
  arrays.cells_in_column = parts(arrays.atoms / (kAtomsInCell * columns()));
  clusters_ = arrays.atoms / kClusterSize + columns();
  const std::size_t slots = clusters_ * kClusterSize;
  if (slots >= 1 << kSlotBits) {
    lack("systems of over 16 million atoms");
  }

  upload_atoms(model);
  arrays.references = device.allocate<Reference>(arrays.atoms);
  arrays.arrivals = device.allocate<int>(arrays.atoms);
  arrays.sorted = device.allocate<SortedAtom>(slots);
  arrays.sorted_references = device.allocate<SortedAtom>(slots);
  arrays.sorted_lennard_jones = device.allocate<LennardJones>(slots);
  arrays.atom_in_slot = device.allocate<int>(slots);
  arrays.keys = device.allocate<SortKey>(slots);
  arrays.forces = device.allocate<ForceSum>(slots);
  arrays.large_forces = device.allocate<Double3>(slots);
  arrays.column_slots = device.allocate<int>(columns());
  arrays.cell_counts = device.allocate<int>(columns() * arrays.cells_in_column);
  arrays.cell_starts = device.allocate<int>(columns() * (arrays.cells_in_column + 1));
  arrays.clusters = device.allocate<Cluster>(clusters_);
  // Half of a sphere as wide as a cluster and a usual radius.
  const double reach = model.nonbonded.cutoff + 0.45 + cluster_side / 2;
  grow(static_cast<int>(std::min<double>({2 * std::numbers::pi / 3 * std::pow(reach, 3) * density,
                                          static_cast<double>(arrays.atoms), kMostPartners})));
}

void PairForces::upload_atoms(const SimulationModel& model) {
  const Nonbonded& nonbonded = model.nonbonded;
  const std::vector<int>& index_of = model.groups.kernel_indices;
  arrays_.charges = device_.allocate(
      model.groups.reordered(std::vector<float>(nonbonded.charges.begin(), nonbonded.charges.end())));
  arrays_.lennard_jones = device_.allocate(model.groups.reordered(nonbonded.lennard_jones));
  arrays_.pair_table = device_.allocate(nonbonded.table);
  std::vector<OffsetAtom> offset_atoms = nonbonded.offset_atoms;
  for (OffsetAtom& each : offset_atoms) {
    each.atom = index_of[each.atom];
  }
  arrays_.offsets = device_.allocate(nonbonded.offsets);
  arrays_.offset_atoms = device_.allocate(offset_atoms);
  arrays_.offset_atom_count = static_cast<int>(offset_atoms.size());
  arrays_.net_charge = nonbonded.net_charge;
  arrays_.charge_limit = kChargeRoom * nonbonded.largest_charge;
  std::vector<int> starts(arrays_.atoms + 1);
  for (const PairException& pair : nonbonded.exceptions) {
    starts[index_of[pair.first]] += 1;
    starts[index_of[pair.second]] += 1;
  }
  // Each atom's run is filled from its end, which leaves its start.
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  std::vector<int> others(starts.back());
  for (const PairException& pair : nonbonded.exceptions) {
    others[--starts[index_of[pair.first]]] = index_of[pair.second];
    others[--starts[index_of[pair.second]]] = index_of[pair.first];
  }
  arrays_.first_exclusion = device_.allocate(starts);
  arrays_.exclusions = device_.allocate(others);
}

void PairForces::sort(RebuildReason reason) {
  const int blocks = count_atoms_.blocks_for(arrays_.atoms);
  device_.launch(count_atoms_, Lane::kMain, blocks, arrays_, reason);
  device_.launch(count_columns_, Lane::kMain, count_columns_.blocks_for(columns() * kWarp), arrays_);
  device_.launch(find_cells_, Lane::kMain, find_cells_.blocks_for(columns() * kWarp), arrays_);
  device_.launch(gather_cells_, Lane::kMain, blocks, arrays_);
  device_.launch(place_atoms_, Lane::kMain, blocks, arrays_);
}

void PairForces::apply_offsets(bool with_energy) {
  device_.launch(apply_offsets_, Lane::kMain, apply_offsets_.blocks_for(arrays_.offset_atom_count), arrays_,
                 with_energy);
}

void PairForces::search() {
  device_.launch(find_partners_, Lane::kMain, find_partners_.blocks_for(clusters_ * kWarp), arrays_);
}

void PairForces::evaluate(bool with_energy) {
  const Kernel& kernel = with_energy ? pair_energy_ : pair_forces_;
  device_.launch(kernel, Lane::kMain, kernel.blocks_for((clusters_ + 1) * kWarp), arrays_);
}

void PairForces::grow(int partners) {
  if (partners > kMostPartners) {
    lack("room for {} neighbours of one cluster of atoms", partners);
  }
  if (arrays_.partners != nullptr) {
    device_.release(std::exchange(arrays_.partners, nullptr));
  }
  arrays_.partner_room = std::min(kMostPartners, (partners * 5 / 4 / 384 + 1) * 384);
  // The pair kernel reads a little ahead.
  arrays_.partners = device_.allocate<unsigned>(clusters_ * arrays_.partner_room + 2 * kListStride);
  find_partners_.shared_bytes = kSearchThreads / kWarp * arrays_.partner_room * kDraftBytes;
}

void PairForces::clear() {
  const std::size_t slots = clusters_ * kClusterSize;
  device_.clear(arrays_.forces, slots);
  device_.clear(arrays_.large_forces, slots);
  device_.clear(arrays_.cell_counts, columns() * arrays_.cells_in_column);
}

}  // namespace pleat::fast
