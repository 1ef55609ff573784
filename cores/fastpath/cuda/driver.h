// Calls of CUDA's driver that need no Device.
#pragma once

#include <string_view>

#include <cuda.h>

namespace pleat::fast {

/// Throws an OpenMMException that gives the driver's code.
void require(CUresult result, std::string_view action);

int attribute_of(CUdevice device, CUdevice_attribute which);

/// 86 for compute capability 8.6.
int architecture_of(CUdevice device);

}  // namespace pleat::fast
