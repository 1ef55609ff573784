// Vectors, loops and sums for all kernels.
#pragma once

#include "layout.h"

namespace pleat::fast {

constexpr unsigned kAllLanes = 0xffffffff;
constexpr double kPi = 3.14159265358979323846;

template <int kValue>
struct Index {
  constexpr operator int() const { return kValue; }
};

/// A loop whose counter is known to the compiler, so that arrays stay in registers.
template <int kEnd, int kBegin = 0, typename Body>
__forceinline__ void unrolled(const Body& body) {
  if constexpr (kBegin < kEnd) {
    body(Index<kBegin>());
    unrolled<kEnd, kBegin + 1>(body);
  }
}

template <typename... Each>
struct Kinds {};

/// Calls `visit<Kind>()` for the kind of that number.
template <typename... Each, typename Visit>
__forceinline__ void visit_kind(Kinds<Each...> /*kinds*/, int number, const Visit& visit) {
  int next = 0;
  ((number == next++ ? visit.template operator()<Each>() : void()), ...);
}

template <typename Real>
Vector<Real> operator+(const Vector<Real>& left, const Vector<Real>& right) {
  return {left.x + right.x, left.y + right.y, left.z + right.z};
}

template <typename Real>
Vector<Real> operator-(const Vector<Real>& left, const Vector<Real>& right) {
  return {left.x - right.x, left.y - right.y, left.z - right.z};
}

template <typename Real>
Vector<Real> operator-(const Vector<Real>& vector) {
  return {-vector.x, -vector.y, -vector.z};
}

template <typename Real>
Vector<Real> operator*(const Vector<Real>& vector, Real factor) {
  return {vector.x * factor, vector.y * factor, vector.z * factor};
}

template <typename Real>
void operator+=(Vector<Real>& left, const Vector<Real>& right) {
  left = left + right;
}

template <typename Real>
void operator-=(Vector<Real>& left, const Vector<Real>& right) {
  left = left - right;
}

template <typename Real>
Real dot(const Vector<Real>& left, const Vector<Real>& right) {
  return left.x * right.x + left.y * right.y + left.z * right.z;
}

template <typename Real>
Vector<Real> cross(const Vector<Real>& left, const Vector<Real>& right) {
  return {left.y * right.z - left.z * right.y, left.z * right.x - left.x * right.z,
          left.x * right.y - left.y * right.x};
}

template <typename To, typename From>
Vector<To> convert(const Vector<From>& vector) {
  return {static_cast<To>(vector.x), static_cast<To>(vector.y), static_cast<To>(vector.z)};
}

template <int kAxis, typename Triple>
auto& component(Triple& vector) {
  return kAxis == 0 ? vector.x : kAxis == 1 ? vector.y : vector.z;
}

template <int kExponent, typename Real>
Real power(Real base) {
  if constexpr (kExponent < 0) {
    return power<-kExponent>(1 / base);
  } else if constexpr (kExponent == 0) {
    return 1;
  } else {
    return power<kExponent / 2>(base * base) * (kExponent % 2 == 1 ? base : Real(1));
  }
}

template <typename Real>
Vector<Real> operator*(const Lattice<Real>& matrix, const Vector<Real>& vector) {
  return {matrix.ax * vector.x + matrix.bx * vector.y + matrix.cx * vector.z,
          matrix.by * vector.y + matrix.cy * vector.z, matrix.cz * vector.z};
}

template <typename Real>
Vector<Real> operator*(const Vector<Real>& vector, const Lattice<Real>& matrix) {
  return {vector.x * matrix.ax, vector.x * matrix.bx + vector.y * matrix.by,
          vector.x * matrix.cx + vector.y * matrix.cy + vector.z * matrix.cz};
}

/// The nearest image of `to - from`, in 32-bit fractions of the box.
template <typename To, typename From>
Float3 separation(const To& to, const From& from) {
  return convert<float>(Vector<int>{static_cast<int>(to.a - from.a), static_cast<int>(to.b - from.b),
                                    static_cast<int>(to.c - from.c)});
}

/// Which of `parts` equal parts of the box a fraction lies in.
inline int part_of(unsigned fraction, int parts) {
  return static_cast<int>(__umulhi(fraction, parts));
}

inline int modulo(int value, int period) {
  return (value % period + period) % period;
}

/// Every kernel begins with this, since it may have been started before those that it follows have ended. It
/// waits for them, and then lets the next kernel take its place on the card.
inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

inline int thread_in_block() {
  return static_cast<int>(threadIdx.x);
}

inline int block_threads() {
  return static_cast<int>(blockDim.x);
}

inline int block_index() {
  return static_cast<int>(blockIdx.x);
}

inline int thread_index() {
  return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
}

inline int lane_index() {
  return static_cast<int>(threadIdx.x % kWarp);
}

/// The shuffle tells the compiler that the whole warp has the same value, and so takes the same branches.
inline int warp_index() {
  return __shfl_sync(kAllLanes, thread_index() / kWarp, 0);
}

/// How many of the lanes before this one voted yes.
inline int votes_before(unsigned ballot) {
  return __popc(ballot & ((1U << lane_index()) - 1));
}

template <typename Number>
Number warp_sum(Number value) {
  unrolled<5>([&](auto step) { value += __shfl_xor_sync(kAllLanes, value, 1 << step); });
  return value;
}

/// Of this lane and those before it.
inline int running_sum(int value) {
  unrolled<5>([&](auto step) {
    const int below = __shfl_up_sync(kAllLanes, value, 1 << step);
    value += lane_index() >= 1 << step ? below : 0;
  });
  return value;
}

/// Rounds the value to a multiple of 2^-kBits, and adds it. Such sums are exact, so they do not depend on the
/// order in which the threads arrive.
template <int kBits>
void add_exactly(double& sum, double value) {
  constexpr double kSteps = 1 << kBits;
  atomicAdd(&sum, rint(value * kSteps) * (1 / kSteps));
}

/// Where a custom force's formula adds its derivatives by the Context's parameters.
struct DerivativeSums {
  void add(int global, double value) const { add_exactly<30>(sums[global], value * weight); }

  /// Null if they are not wanted.
  double* sums;
  double weight = 1;
};

/// The whole warp must call it.
inline void add_to_sum(const Arrays& arrays, int sum, double value) {
  const double total = warp_sum(value);
  if (lane_index() == 0) {
    add_exactly<16>(arrays.sums[sum * kWarp + thread_index() / kWarp % kWarp], total);
  }
}

/// Returns a sum and clears it. The whole warp must call it.
inline double take_sum(const Arrays& arrays, int sum) {
  double& bin = arrays.sums[sum * kWarp + lane_index()];
  const double value = bin;
  bin = 0;
  return warp_sum(value);
}

}  // namespace pleat::fast
