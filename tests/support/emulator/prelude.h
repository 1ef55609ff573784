// CUDA's keywords and built-in functions, for kernels that the host's compiler builds.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,misc-definitions-in-headers,misc-unused-using-decls)
#pragma once

#include <bit>
#include <climits>
#include <cmath>
#include <cstring>
#include <utility>

#include "threads.h"

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
// It makes a local variable static, and may follow `extern`.
#define __shared__ thread_local

#include "layout.h"

namespace emulator {

constexpr std::size_t kMostSharedBytes = 228 << 10;

inline Runtime* runtime = nullptr;

struct Coordinate {
  unsigned x;
};

template <typename Value>
Value from_lane(Value own, unsigned lane, int place) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &own, sizeof own);
  std::memcpy(&own, &runtime->meet_warp(bits, place)[lane % 32], sizeof own);
  return own;
}

}  // namespace emulator

thread_local pleat::fast::Complex dynamic_shared[emulator::kMostSharedBytes / sizeof(pleat::fast::Complex)];

#define threadIdx (emulator::Coordinate{emulator::runtime->thread})
#define blockIdx (emulator::Coordinate{emulator::runtime->block})
#define blockDim (emulator::Coordinate{emulator::runtime->threads})

using std::acos, std::asin, std::atan, std::atan2, std::ceil, std::cos, std::cosh, std::erf, std::erfc,
    std::exp, std::fabs, std::floor, std::fmax, std::fmin, std::log, std::pow, std::sin, std::sinh, std::sqrt,
    std::tan, std::tanh;

// Every lane must take part, so the masks are not needed.

inline void __syncthreads(int place = __builtin_LINE()) {
  emulator::runtime->meet_block(place);
}

inline void __syncwarp(int place = __builtin_LINE()) {
  emulator::runtime->meet_warp(0, place);
}

inline unsigned __ballot_sync(unsigned /*mask*/, bool vote, int place = __builtin_LINE()) {
  const std::uint64_t* votes = emulator::runtime->meet_warp(vote ? 1 : 0, place);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < 32; ++lane) {
    ballot |= static_cast<unsigned>(votes[lane]) << lane;
  }
  return ballot;
}

inline bool __any_sync(unsigned mask, bool vote, int place = __builtin_LINE()) {
  return __ballot_sync(mask, vote, place) != 0;
}

template <typename Value>
Value __shfl_sync(unsigned /*mask*/, Value value, int lane, int place = __builtin_LINE()) {
  return emulator::from_lane(value, lane, place);
}

template <typename Value>
Value __shfl_xor_sync(unsigned /*mask*/, Value value, int bits, int place = __builtin_LINE()) {
  return emulator::from_lane(value, threadIdx.x ^ bits, place);
}

template <typename Value>
Value __shfl_up_sync(unsigned /*mask*/, Value value, unsigned lanes, int place = __builtin_LINE()) {
  return emulator::from_lane(value, threadIdx.x - (threadIdx.x % 32 < lanes ? 0 : lanes), place);
}

template <typename Value>
Value atomicAdd(Value* target, Value value) {
  return std::exchange(*target, *target + value);
}

inline unsigned atomicOr(unsigned* target, unsigned value) {
  return std::exchange(*target, *target | value);
}

inline int min(int left, int right) {
  return left < right ? left : right;
}

inline int max(int left, int right) {
  return left > right ? left : right;
}

inline int atomicMax(int* target, int value) {
  return std::exchange(*target, max(*target, value));
}

inline int __popc(unsigned bits) {
  return std::popcount(bits);
}

inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}

inline unsigned __umulhi(unsigned left, unsigned right) {
  return std::uint64_t{left} * right >> 32;
}

inline unsigned __ldcs(const unsigned* address) {
  return *address;
}

inline int __float_as_int(float value) {
  return std::bit_cast<int>(value);
}

inline unsigned __float_as_uint(float value) {
  return std::bit_cast<unsigned>(value);
}

inline double __hiloint2double(int high, int low) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(high) << 32 | static_cast<unsigned>(low));
}
inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}

inline int __float2int_rn(float value) {
  return static_cast<int>(std::lrint(value));
}

inline long long __double2ll_rn(double value) {
  return std::llrint(value);
}

inline float __saturatef(float value) {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

template <typename Real>
Real rsqrt(Real value) {
  return 1 / std::sqrt(value);
}

#define rsqrtf rsqrt<float>
#define __fdividef(left, right) (static_cast<float>(left) / (right))
#define __expf std::exp
#define __logf std::log
#define __sinf std::sin
#define __cosf std::cos

namespace emulator {

template <auto kKernel, typename... Arguments>
Entry make_entry(void (* /*kernel*/)(Arguments...)) {
  static constexpr std::size_t kBytes[] = {sizeof(Arguments)...};
  const auto prepare = [](Runtime* given, std::size_t shared_bytes) {
    runtime = given;
    // Whatever is read before it is written is then NaN.
    std::memset(dynamic_shared, 0xff, shared_bytes);
  };
  const auto run = [](void** arguments) {
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      kKernel(*static_cast<Arguments*>(arguments[kIndex])...);
    }
    (std::index_sequence_for<Arguments...>());
  };
  return {prepare, run, sizeof...(Arguments), kBytes};
}

}  // namespace emulator

#define EMULATED_KERNEL(name)                                                            \
  extern "C" __attribute__((visibility("default"))) const emulator::Entry name##_entry = \
      emulator::make_entry<pleat::fast::name>(pleat::fast::name);

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,misc-definitions-in-headers,misc-unused-using-decls)
