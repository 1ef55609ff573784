// PME's reciprocal sum, in three kernels. A block of the first spreads charge onto one plane of the grid and
// transforms that plane. The second transforms across the planes, convolves, and transforms back. A block of
// the third brings one plane back and gathers its share of the forces. Since the atoms are sorted into slabs
// that are parallel to the planes, a block finds its own in one run of slots.
//
// The size of those blocks, and how many gather from one plane, are chosen at the launch. They change no bit
// of the result, since the machine code is the same and all sums are of integers.
//
// A plane is real, so two of its lines along a are held and transformed as one complex line.
#include "control.cuh"
#include "fft.cuh"
#include "forces.cuh"

extern __shared__ pleat::fast::Complex dynamic_shared[];

namespace pleat::fast {

constexpr int kGridA = StagesA::kLength;
constexpr int kGridB = StagesB::kLength;
constexpr int kGridC = StagesC::kLength;
constexpr int kWavesA = kGridA / 2 + 1;
constexpr int kLinePairs = (kGridB + 1) / 2;
constexpr bool kPlaneFits = kStripPairs == kLinePairs;
constexpr int kPlaneWaves = kGridB * kWavesA;
/// The product of three splines, each of which sums to 24.
constexpr float kSplineSum = 24 * 24 * 24;

/// The grid points that an atom touches along one axis, with 24 times their weights.
template <int kPoints>
struct Spline {
  __forceinline__ explicit Spline(unsigned fraction) : first(part_of(fraction, kPoints)) {
    const float t = static_cast<float>(fraction * kPoints) * static_cast<float>(1 / kWholeBox);
    const float u = 1 - t;
    weights[0] = power<4>(u);
    weights[1] = 1 + u * (4 + u * (6 + u * (4 - 4 * u)));
    weights[2] = 11 + t * u * (12 + 6 * (t * u));
    weights[3] = 1 + t * (4 + t * (6 + t * (4 - 4 * t)));
    weights[4] = power<4>(t);
    slopes[0] = -4 * power<3>(u);
    slopes[1] = -4 - u * (12 + u * (12 - 16 * u));
    slopes[2] = (u - t) * (12 + 12 * (t * u));
    slopes[3] = 4 + t * (12 + t * (12 - 16 * t));
    slopes[4] = 4 * power<3>(t);
  }

  int point(int index) const { return first + index - (first + index >= kPoints ? kPoints : 0); }

  int first;
  float weights[kSplineOrder];
  float slopes[kSplineOrder];
};

__forceinline__ float choose(const float (&values)[kSplineOrder], int index) {
  float chosen = values[0];
  unrolled<kSplineOrder, 1>([&](auto other) { chosen = index == other ? values[other] : chosen; });
  return chosen;
}

inline int plane_index() {
  return block_index() % kGridC;
}

/// Which of an atom's spline points lies in this block's plane. `kSplineOrder` or more if none does.
inline int index_in_plane(unsigned c) {
  const int index = plane_index() - part_of(c, kGridC);
  return index + (index < 0 ? kGridC : 0);
}

/// Where a line begins, counted in real numbers. Its points lie two apart.
inline int line_start(int b) {
  return (b >> 1) * (2 * kPitch) + (b & 1);
}

struct PlaneMemory {
  Complex twiddles[kGridA + kGridB];
  Wave waves[kWavesA];
  unsigned short chosen[kSiftedAtoms * kMostPlaneThreads];
  int chosen_count;
};

/// The line along b of one frequency along a.
struct WaveLine {
  Complex& operator()(unsigned b) const { return values[(b >> 1) * kPitch + ((b & 1) != 0 ? odd : even)]; }

  Complex* values;
  int even, odd;
};

class Plane {
 public:
  __forceinline__ Plane(const Arrays& arrays, PlaneMemory& memory)
      : arrays_(arrays),
        memory_(memory),
        values_(kPlaneFits ? dynamic_shared : arrays.planes + plane_index() * kLinePairs * kPitch),
        spectrum_(arrays.spectrum + plane_index() * kPlaneWaves) {
    each<kGridA + kGridB>([&](int index) { memory.twiddles[index] = arrays.twiddles[index]; });
    each<kWavesA>([&](int index) { memory.waves[index] = arrays.waves[index]; });
    find_slots();
  }

  /// A plane that does not fit in shared memory is spread a strip at a time.
  __forceinline__ void spread() {
    int* const sums = reinterpret_cast<int*>(dynamic_shared);
    for (int first = 0; first < kLinePairs; first += kStripPairs) {
      const auto is_in_strip = [first](int b) {
        return kPlaneFits || static_cast<unsigned>((b >> 1) - first) < kStripPairs;
      };
      const auto touches_strip = [&](const SortedAtom& atom) {
        const Spline<kGridB> b(atom.b);
        bool touches = false;
        unrolled<kSplineOrder>([&](auto j) { touches |= is_in_strip(b.point(j)); });
        return touches;
      };
      each<2 * kStripPairs * kPitch>([&](int index) { sums[index] = 0; });
      each_atom(touches_strip, [&](int /*slot*/, const SortedAtom& atom) {
        const Spline<kGridA> a(atom.a);
        const Spline<kGridB> b(atom.b);
        const float charge = atom.charge * (kChargeSteps / kSplineSum) *
                             choose(Spline<kGridC>(atom.c).weights, index_in_plane(atom.c));
        unrolled<kSplineOrder>([&](auto j) {
          if (is_in_strip(b.point(j))) {
            int* const line = sums + line_start(b.point(j) - 2 * first);
            const float share = charge * b.weights[j];
            unrolled<kSplineOrder>(
                [&](auto i) { atomicAdd(&line[2 * a.point(i)], __float2int_rn(share * a.weights[i])); });
          }
        });
      });
      int* const strip = reinterpret_cast<int*>(values_ + first * kPitch);
      each<2 * kStripPairs * kPitch>([&](int index) {
        if (kPlaneFits || index < 2 * (kLinePairs - first) * kPitch) {
          strip[index] = __float_as_int(static_cast<float>(sums[index]) * (1 / kChargeSteps));
        }
      });
    }
    __syncthreads();
  }

  __forceinline__ void transform_forward() {
    transform_along_a<false>();
    each<kLinePairs * kWavesA>([&](int index) {
      Complex* const pair = values_ + index / kWavesA * kPitch;
      const Wave& wave = memory_.waves[index % kWavesA];
      const Complex own = pair[wave.even];
      const Complex mirrored = conjugate(pair[wave.mirror]);
      pair[wave.even] = (own + mirrored) * 0.5F;
      pair[wave.odd] = times_i(mirrored - own) * 0.5F;
    });
    __syncthreads();
    transform_along_b<false>();
    each<kPlaneWaves>([&](int index) { spectrum_[index] = wave_line(index % kWavesA)(index / kWavesA); });
  }

  __forceinline__ void transform_back() {
    __syncthreads();
    each<kPlaneWaves>([&](int index) { wave_line(index % kWavesA)(index / kWavesA) = spectrum_[index]; });
    __syncthreads();
    transform_along_b<true>();
    each<kLinePairs * kWavesA>([&](int index) {
      Complex* const pair = values_ + index / kWavesA * kPitch;
      const Wave& wave = memory_.waves[index % kWavesA];
      const Complex even = pair[wave.even];
      const Complex odd = 2 * (index / kWavesA) + 1 < kGridB ? pair[wave.odd] : Complex{};
      pair[wave.mirror] = conjugate(even) + times_i(conjugate(odd));
      pair[wave.even] = wave.even == wave.mirror ? Complex{even.re, odd.re} : even + times_i(odd);
    });
    __syncthreads();
    transform_along_a<true>();
  }

  /// For this block's share of the plane's atoms.
  __forceinline__ void gather(int shares) {
    const int share = block_index() / kGridC;
    const int skipped = slots_ * share / shares;
    first_slot_ = slot_at(skipped);
    slots_ = slots_ * (share + 1) / shares - skipped;
    const float* const potentials = reinterpret_cast<const float*>(values_);
    const Lattice<float> reciprocal = arrays_.control->box.reciprocal;
    each_atom([](const SortedAtom& /*atom*/) { return true; },
              [&](int slot, const SortedAtom& atom) {
                const Spline<kGridA> a(atom.a);
                const Spline<kGridB> b(atom.b);
                const Spline<kGridC> c(atom.c);
                Float3 sums{};
                unrolled<kSplineOrder>([&](auto j) {
                  const float* const line = potentials + line_start(b.point(j));
                  float weighted = 0;
                  float sloped = 0;
                  unrolled<kSplineOrder>([&](auto i) {
                    const float potential = line[2 * a.point(i)];
                    weighted += potential * a.weights[i];
                    sloped += potential * a.slopes[i];
                  });
                  sums += Float3{sloped * b.weights[j], weighted * b.slopes[j], weighted * b.weights[j]};
                });
                const int index = index_in_plane(atom.c);
                const float weight = choose(c.weights, index);
                const Float3 gradient{sums.x * weight * kGridA, sums.y * weight * kGridB,
                                      sums.z * choose(c.slopes, index) * kGridC};
                add_force(arrays_, slot, gradient * reciprocal * (atom.charge * (-1 / kSplineSum)));
              });
  }

 private:
  /// Shares the numbers below `kCount` among the threads.
  template <int kCount, typename Body>
  static __forceinline__ void each(const Body& body) {
#pragma unroll 4
    for (int round = 0; round * kLeastPlaneThreads < kCount; ++round) {
      if (const int index = thread_in_block() + round * block_threads(); index < kCount) {
        body(index);
      }
    }
  }

  /// The slabs whose atoms can reach this plane, given how far any has moved since they were sorted.
  __forceinline__ void find_slots() {
    const ListState& list = arrays_.control->list;
    const int slabs = arrays_.columns_c;
    const auto slab_at = [&](int plane, float moves) {
      const float margin = (sqrtf(list.moved_squared) + kRoundingMargin) * list.box.inverse_width.z;
      return static_cast<int>(
          floorf((static_cast<float>(plane) / kGridC + moves * margin) * static_cast<float>(slabs)));
    };
    const auto start = [&](int slab) {
      return arrays_.cell_starts[modulo(slab, slabs) * arrays_.columns_b * (arrays_.cells_in_column + 1)];
    };
    const int first = slab_at(plane_index() + 1 - kSplineOrder, -1);
    const int count = min(slab_at(plane_index() + 1, 1) + 1 - first, slabs);
    all_slots_ = list.clusters * kClusterSize;
    first_slot_ = start(first);
    slots_ = start(first + count) - first_slot_ + (modulo(first, slabs) + count >= slabs ? all_slots_ : 0);
  }

  int slot_at(int index) const {
    return first_slot_ + index - (first_slot_ + index >= all_slots_ ? all_slots_ : 0);
  }

  /// Visits the charged atoms that touch this plane and pass the filter. They are picked out first, so that
  /// no lane idles. It begins and ends with a barrier.
  template <typename Filter, typename Visit>
  __forceinline__ void each_atom(const Filter& filter, const Visit& visit) {
    for (int first = 0; first < slots_; first += kSiftedAtoms * block_threads()) {
      if (thread_in_block() == 0) {
        memory_.chosen_count = 0;
      }
      unsigned ballots[kSiftedAtoms];
      bool wanted[kSiftedAtoms];
      int count = 0;
      const int own = thread_in_block() / kWarp * kWarp * kSiftedAtoms + lane_index();
      unrolled<kSiftedAtoms>([&](auto part) {
        const int index = first + own + part * kWarp;
        const SortedAtom atom = arrays_.sorted[slot_at(min(index, slots_ - 1))];
        wanted[part] =
            (index < slots_) & (index_in_plane(atom.c) < kSplineOrder) & (atom.charge != 0) & filter(atom);
      });
      unrolled<kSiftedAtoms>([&](auto part) {
        ballots[part] = __ballot_sync(kAllLanes, wanted[part]);
        count += __popc(ballots[part]);
      });
      __syncthreads();
      int place = __shfl_sync(kAllLanes, lane_index() == 0 ? atomicAdd(&memory_.chosen_count, count) : 0, 0);
      unrolled<kSiftedAtoms>([&](auto part) {
        if (wanted[part]) {
          memory_.chosen[place + votes_before(ballots[part])] = own + part * kWarp;
        }
        place += __popc(ballots[part]);
      });
      __syncthreads();
      for (int index = thread_in_block(); index < memory_.chosen_count; index += block_threads()) {
        const int slot = slot_at(first + memory_.chosen[index]);
        visit(slot, SortedAtom(arrays_.sorted[slot]));
      }
      __syncthreads();
    }
  }

  __forceinline__ WaveLine wave_line(unsigned index) const {
    const Wave& wave = memory_.waves[index];
    return {values_, wave.even, wave.odd};
  }

  template <bool kInverse>
  __forceinline__ void transform_along_a() {
    transform<kInverse, kLinePairs>(StagesA(), memory_.twiddles, [&](unsigned pair) {
      return [line = values_ + pair * kPitch](unsigned a) -> Complex& { return line[a]; };
    });
  }

  template <bool kInverse>
  __forceinline__ void transform_along_b() {
    transform<kInverse, kWavesA>(StagesB(), memory_.twiddles + kGridA,
                                 [&](unsigned index) { return wave_line(index); });
  }

  const Arrays& arrays_;
  PlaneMemory& memory_;
  Complex* const values_;
  Complex* const spectrum_;
  int all_slots_, first_slot_, slots_;
};

extern "C" __global__ void __launch_bounds__(kMostPlaneThreads, 1) spread_charges(const Arrays arrays) {
  __shared__ PlaneMemory memory;
  await_inputs();
  if (references_are_fit(*arrays.control)) {
    Plane plane(arrays, memory);
    plane.spread();
    plane.transform_forward();
  }
}

extern "C" __global__ void __launch_bounds__(kMostPlaneThreads, 1)
    gather_forces(const Arrays arrays, const int shares) {
  __shared__ PlaneMemory memory;
  await_inputs();
  if (references_are_fit(*arrays.control)) {
    Plane plane(arrays, memory);
    plane.transform_back();
    plane.gather(shares);
  }
}

__forceinline__ float influence(const Float3& wave) {
  const float squared = dot(wave, wave);
  const float decay = __expf(squared * static_cast<float>(-kPi * kPi / (kAlpha * kAlpha)));
  return squared > 0 ? __fdividef(decay, squared) : 0;
}

/// The highest frequency of an axis is its own negative. In a skewed box the two readings of it differ, and
/// the mean of them keeps the potential real.
__forceinline__ float even_influence(const Float3& frequencies, const Lattice<float>& reciprocal) {
  const auto other = [](float frequency, int points) {
    return 2 * frequency == static_cast<float>(-points) ? -frequency : frequency;
  };
  const Float3 others{other(frequencies.x, kGridA), other(frequencies.y, kGridB),
                      other(frequencies.z, kGridC)};
  const float own = influence(frequencies * reciprocal);
  const bool differs = others.x != frequencies.x || others.y != frequencies.y || others.z != frequencies.z;
  return differs ? (own + influence(others * reciprocal)) / 2 : own;
}

/// A block takes `kLinesAcross` neighbouring lines along c, and a thread stays with one of them.
extern "C" __global__ void __launch_bounds__(kAcrossThreads)
    convolve(const Arrays arrays, const bool with_energy) {
  __shared__ Complex values[kGridC][kLinesAcross];
  __shared__ Complex twiddles[kGridC];
  __shared__ Wave waves[kGridC];
  await_inputs();
  constexpr int kStride = kAcrossThreads / kLinesAcross;
  const int own = thread_in_block() % kLinesAcross;
  const int first = thread_in_block() / kLinesAcross;
  const bool is_real = block_index() * kLinesAcross + own < kPlaneWaves;
  const int line = is_real ? block_index() * kLinesAcross + own : 0;
  const Wave a = arrays.waves[line % kWavesA];
  const Wave b = arrays.waves[kWavesA + line / kWavesA];
  const Lattice<float> reciprocal = arrays.control->box.reciprocal;
#pragma unroll 8
  for (int c = first; c < kGridC; c += kStride) {
    values[c][own] = is_real ? arrays.spectrum[c * kPlaneWaves + line] : Complex{};
  }
  for (int c = thread_in_block(); c < kGridC; c += kAcrossThreads) {
    twiddles[c] = arrays.twiddles[kGridA + kGridB + c];
    waves[c] = arrays.waves[kWavesA + kGridB + c];
  }
  if (!references_are_fit(*arrays.control)) {
    return;
  }
  __syncthreads();
  const auto lines = [&](unsigned index) {
    return [index](unsigned c) -> Complex& { return values[c][index]; };
  };
  transform<false, kLinesAcross>(StagesC(), twiddles, lines);
  const float weight = a.inverse_modulus * b.inverse_modulus * reciprocal.ax * reciprocal.by * reciprocal.cz *
                       static_cast<float>(1 / kPi);
  float energy = 0;
#pragma unroll 4
  for (int c = first; c < kGridC; c += kStride) {
    const Float3 frequencies{a.frequency, b.frequency, waves[c].frequency};
    const float influence = weight * waves[c].inverse_modulus * even_influence(frequencies, reciprocal);
    Complex& value = values[c][own];
    energy += influence * (value.re * value.re + value.im * value.im);
    value = value * influence;
  }
  __syncthreads();
  transform<true, kLinesAcross>(StagesC(), twiddles, lines);
  for (int c = first; c < kGridC && is_real; c += kStride) {
    arrays.spectrum[c * kPlaneWaves + line] = values[c][own];
  }
  if (with_energy) {
    // A wave that is not its own mirror image stands for two.
    add_to_sum(arrays, kPotentialSum, a.even == a.mirror ? energy / 2 : energy);
  }
}

}  // namespace pleat::fast
