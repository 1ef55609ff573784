// Lists, for each cluster, the atoms within the list's radius of any of its own. A warp drafts the list in
// shared memory in the order of the slots, marks the exclusions in it, and writes it out shell by shell.
//
// Of two columns only one lists the other's atoms, and within a column a cluster lists only later atoms.
#include "cluster.cuh"
#include "window.cuh"

extern __shared__ pleat::fast::Complex dynamic_shared[];

namespace pleat::fast {

/// Candidates are looked at in runs of this many slots, so that a warp's lanes are busy whatever a column
/// offers.
constexpr int kRunLength = 8;
constexpr int kRunsAtOnce = 128;

/// Two stretches of slots, one after the other.
struct Candidates {
  int first = 0, first_count = 0, second = 0, second_count = 0;

  int first_runs() const { return (first_count + kRunLength - 1) / kRunLength; }
  int runs() const { return first_runs() + (second_count + kRunLength - 1) / kRunLength; }

  /// A run's first slot, with its length in the bits above.
  unsigned run(int index) const {
    const bool is_first = index < first_runs();
    const int offset = (is_first ? index : index - first_runs()) * kRunLength;
    return ((is_first ? first : second) + offset) |
           min(kRunLength, (is_first ? first_count : second_count) - offset) << kSlotBits;
  }
};

/// A count for each shell, 16 bits apart.
using ShellCounts = unsigned long long;

inline int count_in(ShellCounts counts, int shell) {
  return static_cast<int>(counts >> 16 * shell & 0xffff);
}

class Search {
 public:
  __forceinline__ Search(const Arrays& arrays, int cluster, unsigned* runs)
      : arrays_(arrays),
        box_(arrays.control->list.box),
        to_nm_(box_.to_nm),
        radius_(arrays.control->list.radius),
        first_slot_(cluster * kClusterSize),
        member_(lane_index() % kClusterSize),
        atom_(arrays.atom_in_slot[first_slot_ + member_]),
        order_(arrays.sorted_lennard_jones[first_slot_ + member_]),
        runs_(runs),
        draft_(reinterpret_cast<unsigned*>(dynamic_shared) +
               thread_in_block() / kWarp * (arrays.partner_room / 4 * 5)),
        shells_(reinterpret_cast<unsigned char*>(draft_ + arrays.partner_room)) {
    const SortedAtom own = arrays.sorted[first_slot_ + member_];
    const SortedAtom leader = arrays.sorted[first_slot_];
    own_column_ =
        part_of(leader.c, arrays.columns_c) * arrays.columns_b + part_of(leader.b, arrays.columns_b);
    centre_ = {bound(own.a, leader.a, extent_.x), bound(own.b, leader.b, extent_.y),
               bound(own.c, leader.c, extent_.z)};
    const Float3 from_centre = separation(own, centre_);
    is_wide_ = __any_sync(kAllLanes, makes_wide(box_, from_centre, radius_));
    const Float3 place = to_nm_ * from_centre;
    unrolled<kClusterSize>([&](auto member) {
      probes_[member] =
          make_probe({__shfl_sync(kAllLanes, place.x, member), __shfl_sync(kAllLanes, place.y, member),
                      __shfl_sync(kAllLanes, place.z, member)});
    });
    fillers_ = union_of_members(atom_ < 0 ? order_.ignore_bit(member_) : 0);
  }

  __forceinline__ void run() {
    const auto widened = [&](const Interval& extent, float inverse_width) {
      return extent + Interval{-radius_, radius_} * inverse_width;
    };
    const Window along_b(widened(extent_.y, box_.inverse_width.y), arrays_.columns_b);
    const Window along_c(widened(extent_.z, box_.inverse_width.z), arrays_.columns_c);
    const int columns = along_b.count * along_c.count;
    for (int first = 0; first < columns; first += kWarp) {
      const int index = first + lane_index();
      add(index < columns ? candidates(along_b, index % along_b.count, along_c, index / along_b.count)
                          : Candidates{});
    }
    if (found_ > arrays_.partner_room) {
      atomicMax(&arrays_.control->list.overflow, found_);
      return;
    }
    __syncwarp();
    mark_exclusions();
    __syncwarp();
    write_list();
  }

 private:
  /// Returns the middle of the members along one axis, and sets `extent` to the fractions that they span.
  static unsigned bound(unsigned own, unsigned leader, Interval& extent) {
    auto low = static_cast<int>(own - leader);
    int high = low;
    unrolled<3>([&](auto step) {
      low = min(low, __shfl_xor_sync(kAllLanes, low, 1 << step));
      high = max(high, __shfl_xor_sync(kAllLanes, high, 1 << step));
    });
    const auto start = static_cast<float>(leader);
    extent = Interval{start + static_cast<float>(low), start + static_cast<float>(high)} *
             static_cast<float>(1 / kWholeBox);
    return leader + (low / 2 + high / 2);
  }

  static unsigned union_of_members(unsigned bits) {
    unrolled<3>([&](auto step) { bits |= __shfl_xor_sync(kAllLanes, bits, 1 << step); });
    return bits;
  }

  /// The atoms of one column that may be within the radius.
  __forceinline__ Candidates candidates(const Window& along_b, int b, const Window& along_c, int c) const {
    const int columns = arrays_.columns_b * arrays_.columns_c;
    const int column = along_c.part(c) * arrays_.columns_b + along_b.part(b);
    const int ahead = column - own_column_ + (column < own_column_ ? columns : 0);
    if (2 * ahead > columns || (2 * ahead == columns && column < own_column_)) {
      return {};
    }
    Interval reach{-1, 1};
    if (!along_b.overlaps && !along_c.overlaps) {
      const Interval apart_b = (along_b.fractions(b) + extent_.y * -1) * static_cast<float>(kWholeBox);
      const Interval apart_c = (along_c.fractions(c) + extent_.z * -1) * static_cast<float>(kWholeBox);
      const float y = (apart_b * to_nm_.by + apart_c * to_nm_.cy).distance_from_zero();
      const float z = (apart_c * to_nm_.cz).distance_from_zero();
      const float x_squared = radius_ * radius_ + kRoundingMargin - y * y - z * z;
      if (x_squared < 0) {
        return {};
      }
      const Interval shear = apart_b * to_nm_.bx + apart_c * to_nm_.cx;
      reach = (Interval{-1, 1} * sqrtf(x_squared) + shear * -1) * box_.reciprocal.ax;
    }
    const Window cells(extent_.x + reach, arrays_.cells_in_column);
    const int* starts = arrays_.cell_starts + column * (arrays_.cells_in_column + 1);
    const auto start = [&](int cell) { return max(starts[cell], ahead == 0 ? first_slot_ + 1 : 0); };
    const int first = start(0);
    const int second = start(cells.first);
    return {first, start(cells.wrapped) - first, second,
            start(cells.first + cells.count - cells.wrapped) - second};
  }

  __forceinline__ float squared_distance(const SortedAtom& other) const {
    if (!is_wide_) {
      return nearest_squared(probes_, to_nm_ * separation(other, centre_));
    }
    float least = 1e30F;
#pragma unroll 1
    for (int member = 0; member < kClusterSize; ++member) {
      const Float3 apart = to_nm_ * separation(other, arrays_.sorted[first_slot_ + member]);
      least = fminf(least, dot(apart, apart));
    }
    return least;
  }

  /// Each lane brings one column.
  __forceinline__ void add(const Candidates& column) {
    const int through = running_sum(column.runs());
    const int before = through - column.runs();
    const int total = __shfl_sync(kAllLanes, through, kWarp - 1);
    for (int first = 0; first < total; first += kRunsAtOnce) {
      __syncwarp();
      for (int index = max(before, first); index < min(through, first + kRunsAtOnce); ++index) {
        runs_[index - first] = column.run(index - before);
      }
      __syncwarp();
      add_runs(min(kRunsAtOnce, total - first));
    }
  }

  __forceinline__ void add_runs(int count) {
    constexpr int kDepth = 4;
    constexpr int kRunsInWarp = kWarp / kRunLength;
    const int place_in_run = lane_index() % kRunLength;
    for (int first = 0; first < count; first += kDepth * kRunsInWarp) {
      int slots[kDepth];
      SortedAtom atoms[kDepth];
      unrolled<kDepth>([&](auto part) {
        const int index = first + part * kRunsInWarp + lane_index() / kRunLength;
        const unsigned run = index < count ? runs_[index] : 0;
        slots[part] = place_in_run < static_cast<int>(run >> kSlotBits)
                          ? static_cast<int>(run & kSlotMask) + place_in_run
                          : -1;
        atoms[part] = arrays_.sorted[max(slots[part], 0)];
      });
      unrolled<kDepth>(
          [&](auto part) { consider(slots[part], squared_distance(atoms[part]) - kRoundingMargin); });
    }
  }

  __forceinline__ void consider(int slot, float squared) {
    const bool wanted = (slot >= 0) & (squared < radius_ * radius_);
    const unsigned ballot = __ballot_sync(kAllLanes, wanted);
    if (const int place = found_ + votes_before(ballot); wanted & (place < arrays_.partner_room)) {
      int shell = 0;
      unrolled<kShells - 1>(
          [&](auto inner) { shell += squared < power<2>(shell_radius(inner, radius_)) ? 0 : 1; });
      draft_[place] = fillers_ | slot;
      shells_[place] = shell;
      own_counts_ += ShellCounts{1} << 16 * shell;
    }
    found_ += __popc(ballot);
  }

  __forceinline__ void mark(int slot, unsigned bits) const {
    int low = 0;
    for (int high = found_ - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (static_cast<int>(draft_[middle] & kSlotMask) < slot) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (found_ > 0 && static_cast<int>(draft_[low] & kSlotMask) == slot) {
      atomicOr(&draft_[low], bits);
    }
  }

  /// Four lanes share a member's work. It ignores itself, the members before it, and its exclusions.
  __forceinline__ void mark_exclusions() const {
    if (atom_ < 0) {
      return;
    }
    const int first = arrays_.first_exclusion[atom_];
    const int count = member_ + arrays_.first_exclusion[atom_ + 1] - first;
    for (int index = lane_index() / kClusterSize; index < count; index += kWarp / kClusterSize) {
      mark(index < member_ ? first_slot_ + 1 + index
                           : arrays_.references[arrays_.exclusions[first + index - member_]].slot,
           order_.ignore_bit(member_));
    }
  }

  __forceinline__ void write_list() {
    const int cluster = first_slot_ / kClusterSize;
    unsigned* const list = arrays_.partners + static_cast<long long>(cluster) * arrays_.partner_room;
    // The product sums each shell's count with those before it.
    const ShellCounts ends = warp_sum(own_counts_) * 0x0001000100010001;
    unrolled<kShells>([&](auto shell) { centre_.ends[shell] = count_in(ends, shell); });
    // Each lane keeps the next place of one shell. Entries that all members ignore fill up the last.
    static_assert(kShells == 4);
    const int kept_shell = lane_index() % kShells;
    int place = count_in(ends << 16, kept_shell);
#pragma unroll 2
    for (int first = 0; first < (found_ + kListStride - 1) / kListStride * kListStride; first += kWarp) {
      const int index = first + lane_index();
      const int shell = index < found_ ? shells_[index] : kShells - 1;
      const unsigned odd = __ballot_sync(kAllLanes, (shell & 1) != 0);
      const unsigned outer = __ballot_sync(kAllLanes, (shell & 2) != 0);
      const auto lanes_with = [&](int which) {
        return ((which & 1) != 0 ? odd : ~odd) & ((which & 2) != 0 ? outer : ~outer);
      };
      const int target = __shfl_sync(kAllLanes, place, shell) + votes_before(lanes_with(shell));
      list[target] = index < found_ ? draft_[index] : ~kSlotMask | first_slot_;
      place += __popc(lanes_with(kept_shell));
    }
    if (lane_index() == 0) {
      arrays_.clusters[cluster] = centre_;
    }
  }

  const Arrays& arrays_;
  const Box& box_;
  const Lattice<float> to_nm_;
  const float radius_;
  const int first_slot_;
  const int member_;
  const int atom_;
  const MemberOrder order_;
  unsigned* const runs_;
  unsigned* const draft_;
  unsigned char* const shells_;
  int found_ = 0;
  ShellCounts own_counts_ = 0;
  int own_column_;
  Vector<Interval> extent_;
  Cluster centre_;
  bool is_wide_;
  Float4 probes_[kClusterSize];
  unsigned fillers_;
};

extern "C" __global__ void __launch_bounds__(kSearchThreads, 4) find_partners(const Arrays arrays) {
  __shared__ unsigned runs[kSearchThreads / kWarp][kRunsAtOnce];
  await_inputs();
  const int cluster = warp_index();
  if (cluster < arrays.control->list.clusters && !is_stopped(*arrays.control)) {
    Search(arrays, cluster, runs[thread_in_block() / kWarp]).run();
  }
}

}  // namespace pleat::fast
