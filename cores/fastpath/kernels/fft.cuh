// Fourier transforms of lines that one block holds, in place. The forward transform leaves the frequencies in
// digit-reversed order, and the inverse takes them so: PME only multiplies them, and needs no sorting.
#pragma once

#include "common.cuh"

namespace pleat::fast {

inline Complex operator+(const Complex& left, const Complex& right) {
  return {left.re + right.re, left.im + right.im};
}

inline Complex operator-(const Complex& left, const Complex& right) {
  return {left.re - right.re, left.im - right.im};
}

inline Complex operator*(const Complex& left, const Complex& right) {
  return {left.re * right.re - left.im * right.im, left.re * right.im + left.im * right.re};
}

inline Complex operator*(const Complex& value, float factor) {
  return {value.re * factor, value.im * factor};
}

inline Complex conjugate(const Complex& value) {
  return {value.re, -value.im};
}

inline Complex times_i(const Complex& value) {
  return {-value.im, value.re};
}

/// exp(2 pi i turns / parts), from its series, for the compiler to work out.
constexpr Complex root_of_unity(int turns, int parts) {
  const double angle = 2 * kPi * (turns % parts) / parts;
  double sums[2] = {};
  double term = 1;
  for (int order = 0; order < 48; ++order) {
    sums[order % 2] += order % 4 < 2 ? term : -term;
    term *= angle / (order + 1);
  }
  return {static_cast<float>(sums[0]), static_cast<float>(sums[1])};
}

template <int kTurns, int kParts>
__forceinline__ Complex rotate(const Complex& value) {
  constexpr int kReduced = (kTurns % kParts + kParts) % kParts;
  if constexpr (kReduced == 0) {
    return value;
  } else if constexpr (4 * kReduced % kParts == 0) {
    return rotate<4 * kReduced / kParts - 1, 4>(times_i(value));
  } else {
    constexpr Complex kRoot = root_of_unity(kReduced, kParts);
    return value * Complex{kRoot.re, kRoot.im};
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
template <int kSign, int kLength>
__forceinline__ void small_transform(Complex (&values)[kLength]) {
  constexpr int kOuter = first_factor(kLength);
  constexpr int kInner = kLength / kOuter;
  if constexpr (kLength == 2) {
    const Complex difference = values[0] - values[1];
    values[0] = values[0] + values[1];
    values[1] = difference;
  } else if constexpr (kInner == 1) {
    // An odd prime. Opposite terms share their cosines and sines.
    constexpr int kPairs = kLength / 2;
    const Complex first = values[0];
    Complex sums[kPairs];
    Complex differences[kPairs];
    unrolled<kPairs>([&](auto pair) {
      sums[pair] = values[pair + 1] + values[kLength - 1 - pair];
      differences[pair] = values[pair + 1] - values[kLength - 1 - pair];
      values[0] = values[0] + sums[pair];
    });
    unrolled<kPairs>([&](auto output) {
      constexpr int kFrequency = output + 1;
      Complex even = first;
      Complex odd{};
      unrolled<kPairs>([&](auto pair) {
        constexpr Complex kRoot = root_of_unity(kFrequency * (pair + 1), kLength);
        even = even + sums[pair] * kRoot.re;
        odd =
            pair == 0 ? differences[pair] * (kSign * kRoot.im) : odd + differences[pair] * (kSign * kRoot.im);
      });
      values[kFrequency] = even + times_i(odd);
      values[kLength - kFrequency] = even - times_i(odd);
    });
  } else {
    Complex rows[kOuter][kInner];
    unrolled<kInner>([&](auto inner) {
      constexpr int kColumn = inner;
      Complex column[kOuter];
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

/// One stage, on stretches of `kSpan` elements. `line(l)` returns a function from an index to that element.
/// `twiddles[k]` is exp(-2 pi i k / kLength).
template <bool kInverse, int kLines, int kThreads, int kLength, int kSpan, int kRadix, typename Line>
__forceinline__ void transform_stage(const Complex* twiddles, const Line& line) {
  constexpr int kStride = kSpan / kRadix;
  for (unsigned task = threadIdx.x; task < kLines * (kLength / kRadix); task += kThreads) {
    const auto element = line(task % kLines);
    const unsigned offset = task / kLines % kStride;
    const unsigned first = task / kLines / kStride * kSpan + offset;
    Complex values[kRadix];
    unrolled<kRadix>([&](auto index) { values[index] = element(first + index * kStride); });
    if constexpr (!kInverse) {
      small_transform<-1>(values);
    }
    if constexpr (kStride > 1) {
      unrolled<kRadix, 1>([&](auto index) {
        const Complex twiddle = twiddles[offset * (index * (kLength / kSpan))];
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
template <bool kInverse, int kLines, int kThreads, int kDone = 1, int kRadix, int... kRest, typename Line>
__forceinline__ void transform(Stages<kRadix, kRest...> /*stages*/, const Complex* twiddles,
                               const Line& line) {
  constexpr int kSpan = Stages<kRadix, kRest...>::kLength;
  if constexpr (!kInverse) {
    transform_stage<false, kLines, kThreads, kDone * kSpan, kSpan, kRadix>(twiddles, line);
  }
  if constexpr (sizeof...(kRest) > 0) {
    transform<kInverse, kLines, kThreads, kDone * kRadix>(Stages<kRest...>(), twiddles, line);
  }
  if constexpr (kInverse) {
    transform_stage<true, kLines, kThreads, kDone * kSpan, kSpan, kRadix>(twiddles, line);
  }
}

}  // namespace pleat::fast
