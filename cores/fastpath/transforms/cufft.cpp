// The nine functions of cuFFT that OpenMM's CUDA platform calls. A core that carries CUDA has this library
// under cuFFT's name, which spares every volunteer most of its download.
//
// NOLINTBEGIN(readability-identifier-naming): the names are cuFFT's.
#include <cstdio>
#include <map>
#include <mutex>

#include "transforms/grid_transform.h"

namespace {

using pleat::fast::GridTransform;

// cuFFT's numbers.
enum Result { kSuccess = 0, kInvalidValue = 4, kInternalError = 5, kExecFailed = 6 };
enum Type { kR2C = 0x2a, kC2R = 0x2c, kC2C = 0x29, kD2Z = 0x6a, kZ2D = 0x6c, kZ2Z = 0x69 };
constexpr int kInverse = 1;

struct Plan {
  GridTransform transform;
  int type = 0;
  CUstream stream = nullptr;
};

std::mutex plans_mutex;
std::map<int, Plan> plans;
int last_handle = 0;

/// OpenMM reports only the number, so the cause goes to the core's log.
template <typename Work>
Result guarded(Result failure, const Work& work) {
  try {
    const std::lock_guard lock(plans_mutex);
    work();
    return kSuccess;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "A Fourier transform failed: %s\n", error.what());
    return failure;
  }
}

Result execute(int handle, Type type, void* from, void* to, bool is_inverse) {
  return guarded(kExecFailed, [&] {
    const Plan& plan = plans.at(handle);
    if (plan.type != type || from == to) {
      throw std::invalid_argument("it is not of its plan's type, or is in place");
    }
    plan.transform.run(plan.stream, from, to, is_inverse);
  });
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cufftPlan3d(int* handle, int x, int y, int z, int type) {
  const bool is_double = type == kD2Z || type == kZ2D || type == kZ2Z;
  if (!is_double && type != kR2C && type != kC2R && type != kC2C) {
    return kInvalidValue;
  }
  return guarded(kInternalError, [&] {
    plans.emplace(*handle = ++last_handle,
                  Plan{GridTransform({{x, y, z}, type != kC2C && type != kZ2Z, is_double}), type});
  });
}

int cufftDestroy(int handle) {
  return guarded(kInternalError, [&] { plans.erase(handle); });
}

int cufftSetStream(int handle, CUstream stream) {
  return guarded(kInvalidValue, [&] { plans.at(handle).stream = stream; });
}

int cufftExecR2C(int handle, void* from, void* to) {
  return execute(handle, kR2C, from, to, false);
}

int cufftExecC2R(int handle, void* from, void* to) {
  return execute(handle, kC2R, from, to, true);
}

int cufftExecC2C(int handle, void* from, void* to, int direction) {
  return execute(handle, kC2C, from, to, direction == kInverse);
}

int cufftExecD2Z(int handle, void* from, void* to) {
  return execute(handle, kD2Z, from, to, false);
}

int cufftExecZ2D(int handle, void* from, void* to) {
  return execute(handle, kZ2D, from, to, true);
}

int cufftExecZ2Z(int handle, void* from, void* to, int direction) {
  return execute(handle, kZ2Z, from, to, direction == kInverse);
}
}
#pragma GCC visibility pop

// NOLINTEND(readability-identifier-naming)
