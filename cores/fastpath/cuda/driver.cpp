#include "cuda/driver.h"

#include <fmt/core.h>
#include <openmm/OpenMMException.h>

namespace pleat::fast {

void require(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) {
    const char* name = nullptr;
    cuGetErrorName(result, &name);
    throw OpenMM::OpenMMException(fmt::format(
        "Error {}: {} ({})", action, name != nullptr ? name : "CUDA error", static_cast<int>(result)));
  }
}

int attribute_of(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  require(cuDeviceGetAttribute(&value, which, device), "asking about the card");
  return value;
}

int architecture_of(CUdevice device) {
  return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

}  // namespace pleat::fast
