// Fourier transforms of lines that one block holds, in place. The forward transform leaves the frequencies in
// digit-reversed order, and the inverse takes them so: PME only multiplies them, and needs no sorting.
#pragma once

#include "common.cuh"

namespace pleat::fast {

template <typename Real>
ComplexOf<Real> operator+(const ComplexOf<Real>& left, const ComplexOf<Real>& right) {
  return {left.re + right.re, left.im + right.im};
}

template <typename Real>
ComplexOf<Real> operator-(const ComplexOf<Real>& left, const ComplexOf<Real>& right) {
  return {left.re - right.re, left.im - right.im};
}

template <typename Real>
ComplexOf<Real> operator*(const ComplexOf<Real>& left, const ComplexOf<Real>& right) {
  return {left.re * right.re - left.im * right.im, left.re * right.im + left.im * right.re};
}

template <typename Real>
ComplexOf<Real> operator*(const ComplexOf<Real>& value, Real factor) {
  return {value.re * factor, value.im * factor};
}

template <typename Real>
ComplexOf<Real> conjugate(const ComplexOf<Real>& value) {
  return {value.re, -value.im};
}

template <typename Real>
ComplexOf<Real> times_i(const ComplexOf<Real>& value) {
  return {-value.im, value.re};
}

/// exp(2 pi i turns / parts), from its series, for the compiler to work out.
template <typename Real>
constexpr ComplexOf<Real> root_of_unity(int turns, int parts) {
  const double angle = 2 * kPi * ((turns + parts / 2) % parts - parts / 2) / parts;
  double sums[2] = {};
  double term = 1;
  for (int order = 0; order < 48; ++order) {
    sums[order % 2] += order % 4 < 2 ? term : -term;
    term *= angle / (order + 1);
  }
  return {static_cast<Real>(sums[0]), static_cast<Real>(sums[1])};
}

template <int kTurns, int kParts, typename Real>
__forceinline__ ComplexOf<Real> rotate(const ComplexOf<Real>& value) {
  constexpr int kReduced = (kTurns % kParts + kParts) % kParts;
  if constexpr (kReduced == 0) {
    return value;
  } else if constexpr (4 * kReduced % kParts == 0) {
    return rotate<4 * kReduced / kParts - 1, 4>(times_i(value));
  } else {
    constexpr ComplexOf<Real> kRoot = root_of_unity<Real>(kReduced, kParts);
    return value * ComplexOf<Real>{kRoot.re, kRoot.im};
  }
}

constexpr int first_factor(int number) {
  int factor = number % 4 == 0 && number > 4 ? 4 : 2;
  while (number % factor != 0) {
    ++factor;
  }
  return factor;
}

/// A transform in registers, in natural order. `kSign` is that of the exponent.
template <int kSign, int kLength, typename Real>
__forceinline__ void small_transform(ComplexOf<Real> (&values)[kLength]) {
  constexpr int kOuter = first_factor(kLength);
  constexpr int kInner = kLength / kOuter;
  if constexpr (kLength == 2) {
    const ComplexOf<Real> difference = values[0] - values[1];
    values[0] = values[0] + values[1];
    values[1] = difference;
  } else if constexpr (kInner == 1) {
    // An odd prime. Opposite terms share their cosines and sines.
    constexpr int kPairs = kLength / 2;
    const ComplexOf<Real> first = values[0];
    ComplexOf<Real> sums[kPairs];
    ComplexOf<Real> differences[kPairs];
    unrolled<kPairs>([&](auto pair) {
      sums[pair] = values[pair + 1] + values[kLength - 1 - pair];
      differences[pair] = values[pair + 1] - values[kLength - 1 - pair];
      values[0] = values[0] + sums[pair];
    });
    unrolled<kPairs>([&](auto output) {
      constexpr int kFrequency = output + 1;
      ComplexOf<Real> even = first;
      ComplexOf<Real> odd{};
      unrolled<kPairs>([&](auto pair) {
        constexpr ComplexOf<Real> kRoot = root_of_unity<Real>(kFrequency * (pair + 1), kLength);
        even = even + sums[pair] * kRoot.re;
        odd =
            pair == 0 ? differences[pair] * (kSign * kRoot.im) : odd + differences[pair] * (kSign * kRoot.im);
      });
      values[kFrequency] = even + times_i(odd);
      values[kLength - kFrequency] = even - times_i(odd);
    });
  } else {
    ComplexOf<Real> rows[kOuter][kInner];
    unrolled<kInner>([&](auto inner) {
      constexpr int kColumn = inner;
      ComplexOf<Real> column[kOuter];
      unrolled<kOuter>([&](auto outer) { column[outer] = values[kColumn + kInner * outer]; });
      small_transform<kSign>(column);
      unrolled<kOuter>([&](auto outer) {
        rows[outer][kColumn] = rotate<kSign * kColumn * outer, kLength>(column[outer]);
      });
    });
    unrolled<kOuter>([&](auto outer) {
      small_transform<kSign>(rows[outer]);
      unrolled<kInner>([&](auto inner) { values[outer + kOuter * inner] = rows[outer][inner]; });
    });
  }
}

/// The factors of a length, one for each stage.
template <int... kRadices>
struct Stages {
  static constexpr int kLength = (kRadices * ...);
};

/// Where the forward transform leaves a frequency.
template <int... kRadices>
constexpr unsigned place_of(Stages<kRadices...> /*stages*/, unsigned frequency) {
  unsigned place = 0;
  ((place = place * kRadices + frequency % kRadices, frequency /= kRadices), ...);
  return place;
}

/// One stage, on stretches of `kSpan` elements. `line(l)` returns a function from an index to that element.
/// `twiddles[k]` is exp(-2 pi i k / kLength).
template <bool kInverse, int kLines, int kLength, int kSpan, int kRadix, typename Real, typename Line>
__forceinline__ void transform_stage(const ComplexOf<Real>* twiddles, const Line& line) {
  constexpr int kStride = kSpan / kRadix;
  for (unsigned task = threadIdx.x; task < kLines * (kLength / kRadix); task += blockDim.x) {
    const auto element = line(task % kLines);
    const unsigned offset = task / kLines % kStride;
    const unsigned first = task / kLines / kStride * kSpan + offset;
    ComplexOf<Real> values[kRadix];
    unrolled<kRadix>([&](auto index) { values[index] = element(first + index * kStride); });
    if constexpr (!kInverse) {
      small_transform<-1>(values);
    }
    if constexpr (kStride > 1) {
      unrolled<kRadix, 1>([&](auto index) {
        const ComplexOf<Real> twiddle = twiddles[offset * (index * (kLength / kSpan))];
        values[index] = values[index] * (kInverse ? conjugate(twiddle) : twiddle);
      });
    }
    if constexpr (kInverse) {
      small_transform<1>(values);
    }
    unrolled<kRadix>([&](auto index) { element(first + index * kStride) = values[index]; });
  }
  __syncthreads();
}

/// The whole block must call it. The inverse is not normalised.
template <bool kInverse, int kLines, int kDone = 1, int kRadix, int... kRest, typename Real, typename Line>
__forceinline__ void transform(Stages<kRadix, kRest...> /*stages*/, const ComplexOf<Real>* twiddles,
                               const Line& line) {
  constexpr int kSpan = Stages<kRadix, kRest...>::kLength;
  if constexpr (!kInverse) {
    transform_stage<false, kLines, kDone * kSpan, kSpan, kRadix>(twiddles, line);
  }
  if constexpr (sizeof...(kRest) > 0) {
    transform<kInverse, kLines, kDone * kRadix>(Stages<kRest...>(), twiddles, line);
  }
  if constexpr (kInverse) {
    transform_stage<true, kLines, kDone * kSpan, kSpan, kRadix>(twiddles, line);
  }
}

}  // namespace pleat::fast
