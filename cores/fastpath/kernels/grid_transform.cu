// The Fourier transform of a whole grid in cuFFT's layout, with a kernel for each axis. The host defines
// `Real`, `kIsReal`, and the axes `AxisX`, `AxisY` and `AxisZ`, of which the last is the one whose points are
// adjacent.
#include "fft.cuh"

namespace pleat::fast {

using Value = ComplexOf<Real>;

/// The lines that one block holds. `Axis` has their `Stages`, the `kLines` of a block and its `kThreads`.
template <typename Axis>
class Lines {
 public:
  static constexpr int kLength = Axis::Stages::kLength;

  __forceinline__ Lines(const Value* twiddles, bool is_inverse) : is_inverse_(is_inverse) {
    __shared__ Value values[Axis::kLines * kPitch];
    __shared__ Value own_twiddles[kLength];
    values_ = values;
    twiddles_ = own_twiddles;
    for (int index = thread_in_block(); index < kLength; index += Axis::kThreads) {
      own_twiddles[index] = twiddles[index];
    }
  }

  Value& point(int line, int index) const { return values_[line * kPitch + index]; }
  Value& wave(int line, int frequency) const {
    return point(line, place_of(typename Axis::Stages(), frequency));
  }
  Value& input(int line, int index) const { return is_inverse_ ? wave(line, index) : point(line, index); }
  Value& output(int line, int index) const { return is_inverse_ ? point(line, index) : wave(line, index); }

  /// Visits `kCount` indices of each line. Neighbouring threads get neighbouring indices or, if `kAcross`,
  /// lines.
  template <int kCount, bool kAcross, typename Visit>
  static __forceinline__ void each(const Visit& visit) {
#pragma unroll 4
    for (unsigned task = threadIdx.x; task < Axis::kLines * kCount; task += Axis::kThreads) {
      const unsigned line = kAcross ? task % Axis::kLines : task / kCount;
      visit(line, kAcross ? task / Axis::kLines : task % kCount, blockIdx.x * Axis::kLines + line);
    }
  }

  __forceinline__ void transform() const {
    const auto line = [this](unsigned number) {
      return [first = values_ + number * kPitch](unsigned index) -> Value& { return first[index]; };
    };
    __syncthreads();
    if (is_inverse_) {
      fast::transform<true, Axis::kLines>(typename Axis::Stages(), twiddles_, line);
    } else {
      fast::transform<false, Axis::kLines>(typename Axis::Stages(), twiddles_, line);
    }
  }

 private:
  /// An odd number suits shared memory's banks.
  static constexpr int kPitch = kLength | 1;

  bool is_inverse_;
  Value* values_;
  const Value* twiddles_;
};

constexpr int kSizeX = Lines<AxisX>::kLength;
constexpr int kSizeY = Lines<AxisY>::kLength;
constexpr int kSizeZ = Lines<AxisZ>::kLength;
constexpr int kWavesZ = kIsReal ? kSizeZ / 2 + 1 : kSizeZ;

/// A line's points lie `kStride` apart.
template <typename Axis, int kStride>
__forceinline__ void transform_complex(const Lines<Axis>& lines, const Value* from, Value* to) {
  constexpr int kLength = Lines<Axis>::kLength;
  constexpr unsigned kAllLines = kSizeX * kSizeY * kWavesZ / kLength;
  const auto place = [](unsigned number, unsigned index) {
    return (number / kStride * kLength + index) * kStride + number % kStride;
  };
  lines.template each<kLength, (kStride > 1)>([&](int line, int index, unsigned number) {
    lines.input(line, index) = number < kAllLines ? from[place(number, index)] : Value{};
  });
  lines.transform();
  lines.template each<kLength, (kStride > 1)>([&](int line, int index, unsigned number) {
    if (number < kAllLines) {
      to[place(number, index)] = lines.output(line, index);
    }
  });
}

// Two real lines are transformed as one complex line.

inline bool exists(unsigned line) {
  return line < kSizeX * kSizeY;
}

__forceinline__ void transform_real(const Lines<AxisZ>& lines, const Real* from, Value* to) {
  lines.each<kSizeZ, false>([&](int line, int index, unsigned pair) {
    const auto read = [&](unsigned number) { return exists(number) ? from[number * kSizeZ + index] : 0; };
    lines.point(line, index) = {read(2 * pair), read(2 * pair + 1)};
  });
  lines.transform();
  lines.each<kWavesZ, false>([&](int line, int frequency, unsigned pair) {
    const Value own = lines.wave(line, frequency);
    const Value mirrored = conjugate(lines.wave(line, frequency == 0 ? 0 : kSizeZ - frequency));
    if (exists(2 * pair)) {
      to[2 * pair * kWavesZ + frequency] = (own + mirrored) * Real(0.5);
    }
    if (exists(2 * pair + 1)) {
      to[(2 * pair + 1) * kWavesZ + frequency] = times_i(mirrored - own) * Real(0.5);
    }
  });
}

__forceinline__ void transform_to_real(const Lines<AxisZ>& lines, const Value* from, Real* to) {
  lines.each<kWavesZ, false>([&](int line, int frequency, unsigned pair) {
    const auto read = [&](unsigned number) {
      return exists(number) ? from[number * kWavesZ + frequency] : Value{};
    };
    const Value even = read(2 * pair);
    const Value odd = read(2 * pair + 1);
    if (frequency == 0 || 2 * frequency == kSizeZ) {
      lines.wave(line, frequency) = {even.re, odd.re};
    } else {
      lines.wave(line, frequency) = even + times_i(odd);
      lines.wave(line, kSizeZ - frequency) = conjugate(even) + times_i(conjugate(odd));
    }
  });
  lines.transform();
  lines.each<kSizeZ, false>([&](int line, int index, unsigned pair) {
    if (exists(2 * pair)) {
      to[2 * pair * kSizeZ + index] = lines.point(line, index).re;
    }
    if (exists(2 * pair + 1)) {
      to[(2 * pair + 1) * kSizeZ + index] = lines.point(line, index).im;
    }
  });
}

extern "C" __global__ void __launch_bounds__(AxisX::kThreads)
    along_x(const Value* from, Value* to, const bool is_inverse) {
  transform_complex<AxisX, kSizeY * kWavesZ>({kTwiddlesX, is_inverse}, from, to);
}

extern "C" __global__ void __launch_bounds__(AxisY::kThreads)
    along_y(const Value* from, Value* to, const bool is_inverse) {
  transform_complex<AxisY, kWavesZ>({kTwiddlesY, is_inverse}, from, to);
}

extern "C" __global__ void __launch_bounds__(AxisZ::kThreads)
    along_z(const Value* from, Value* to, const bool is_inverse) {
  const Lines<AxisZ> lines(kTwiddlesZ, is_inverse);
  if constexpr (!kIsReal) {
    transform_complex<AxisZ, 1>(lines, from, to);
  } else if (is_inverse) {
    transform_to_real(lines, from, reinterpret_cast<Real*>(to));
  } else {
    transform_real(lines, reinterpret_cast<const Real*>(from), to);
  }
}

}  // namespace pleat::fast
