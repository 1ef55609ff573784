// Sorts the atoms by their references: into columns, and within a column along the box's first vector. Each
// column is filled up to a whole number of clusters. The order depends on nothing but the references.
#include "control.cuh"

namespace pleat::fast {

/// A cell holds about four atoms of a liquid.
constexpr int kMostAtomsInCell = 2048;

inline int column_of(const Arrays& arrays, const Reference& at) {
  return part_of(at.c, arrays.columns_c) * arrays.columns_b + part_of(at.b, arrays.columns_b);
}

inline int* starts_of(const Arrays& arrays, int column) {
  return arrays.cell_starts + column * (arrays.cells_in_column + 1);
}

inline int whole_clusters(int atoms) {
  return (atoms + kClusterSize - 1) / kClusterSize * kClusterSize;
}

/// Lists are rebuilt at fixed intervals, and their radius follows what recent ones needed.
inline void plan_list(Control& control, RebuildReason reason) {
  ListState& list = control.list;
  list.overflow = 0;
  if (reason == RebuildReason::kRepeat) {
    return;
  }
  if (reason == RebuildReason::kEarly) {
    list.usual_move *= 1.1F;
  } else if (reason == RebuildReason::kScheduled && list.built_early == 0) {
    list.usual_move += 0.1F * (sqrtf(list.moved_squared) - list.usual_move);
  }
  // A fraction's nearest image is the nearest in space only within half the box's width.
  const Float3& inverse = control.box.inverse_width;
  const float room = 0.499F / fmaxf(fmaxf(inverse.x, inverse.y), inverse.z) - kCutoff;
  if (!(room > 0.01F)) {
    control.fault = Fault::kSmallBox;
  }
  list.usual_move = fminf(fmaxf(list.usual_move, 0.01F), 0.3F);
  list.radius = kCutoff + fminf(2 * kMoveMargin * list.usual_move, room);
  list.box = control.box;
  list.scale = 1;
  list.moved_squared = 0;
  list.built_early = reason == RebuildReason::kEarly ? 1 : 0;
}

extern "C" __global__ void count_atoms(const Arrays arrays, const RebuildReason reason) {
  await_inputs();
  const int atom = thread_index();
  if (atom >= arrays.atoms || is_stopped(*arrays.control)) {
    return;
  }
  const Reference at = arrays.references[atom];
  const int column = column_of(arrays, at);
  const int cell = column * arrays.cells_in_column + part_of(at.a, arrays.cells_in_column);
  arrays.arrivals[atom] = atomicAdd(&arrays.cell_counts[cell], 1);
  if (atom == 0) {
    plan_list(*arrays.control, reason);
  }
}

/// A warp for each column, as in the next.
extern "C" __global__ void count_columns(const Arrays arrays) {
  await_inputs();
  const int column = warp_index();
  if (column >= arrays.columns_b * arrays.columns_c) {
    return;
  }
  int count = 0;
  for (int cell = lane_index(); cell < arrays.cells_in_column; cell += kWarp) {
    count += arrays.cell_counts[column * arrays.cells_in_column + cell];
  }
  count = warp_sum(count);
  if (lane_index() == 0) {
    arrays.column_slots[column] = whole_clusters(count);
  }
}

extern "C" __global__ void find_cells(const Arrays arrays) {
  await_inputs();
  const int column = warp_index();
  const int columns = arrays.columns_b * arrays.columns_c;
  const int cells = arrays.cells_in_column;
  const int lane = lane_index();
  if (column >= columns || __any_sync(kAllLanes, is_stopped(*arrays.control))) {
    return;
  }
  int start = 0;
  for (int before = lane; before < column; before += kWarp) {
    start += arrays.column_slots[before];
  }
  start = warp_sum(start);
  for (int first = 0; first <= cells; first += kWarp) {
    const int cell = first + lane;
    int count = 0;
    if (cell < cells) {
      count = arrays.cell_counts[column * cells + cell];
      arrays.cell_counts[column * cells + cell] = 0;
    }
    if (count > kMostAtomsInCell) {
      arrays.control->fault = Fault::kTooDense;
    }
    const int through = running_sum(count);
    if (cell <= cells) {
      starts_of(arrays, column)[cell] = start + through - count;
    }
    start += __shfl_sync(kAllLanes, through, kWarp - 1);
  }
  if (column == columns - 1 && lane == 0) {
    arrays.control->list.clusters = whole_clusters(start) / kClusterSize;
  }
}

extern "C" __global__ void gather_cells(const Arrays arrays) {
  await_inputs();
  const int atom = thread_index();
  if (atom >= arrays.atoms || is_stopped(*arrays.control)) {
    return;
  }
  const Reference at = arrays.references[atom];
  const int column = column_of(arrays, at);
  const int start = starts_of(arrays, column)[part_of(at.a, arrays.cells_in_column)];
  arrays.keys[start + arrays.arrivals[atom]] = {at.a, atom};
}

extern "C" __global__ void place_atoms(const Arrays arrays) {
  await_inputs();
  const int atom = thread_index();
  if (atom >= arrays.atoms || is_stopped(*arrays.control)) {
    return;
  }
  const Reference at = arrays.references[atom];
  const float charge = arrays.charges[atom];
  const LennardJones lennard_jones = arrays.lennard_jones[atom];
  const int* starts = starts_of(arrays, column_of(arrays, at));
  const int cell = part_of(at.a, arrays.cells_in_column);
  const int column_end = starts[arrays.cells_in_column];
  int slot = starts[cell];
  for (int other = slot, end = starts[cell + 1]; other < end; ++other) {
    const SortKey key = arrays.keys[other];
    slot += key.a < at.a || (key.a == at.a && key.atom < atom) ? 1 : 0;
  }
  arrays.references[atom].slot = slot;
  arrays.sorted[slot] = arrays.sorted_references[slot] = {at.a, at.b, at.c, charge};
  arrays.sorted_lennard_jones[slot] = lennard_jones;
  arrays.atom_in_slot[slot] = atom;
  for (int filler = slot + 1; slot + 1 == column_end && filler % kClusterSize != 0; ++filler) {
    arrays.sorted[filler] = arrays.sorted_references[filler] = {at.a, at.b, at.c, 0};
    arrays.sorted_lennard_jones[filler] = {0, 0};
    arrays.atom_in_slot[filler] = -1;
  }
}

}  // namespace pleat::fast
