// A stand-in libcuda.so.1. It has every function that OpenMM's CUDA platform links, and memory that holds
// what is copied to it, but its kernels compute nothing. NOLINTBEGIN(readability-identifier-naming)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "script.h"

enum { kNoDevice = 100, kNotSupported = 801 };

static const struct Script* cuda(void) {
  return script("CUDA_VISIBLE_DEVICES");
}

static int give(int* out, int value) {
  *out = value;
  return 0;
}

static int make_handle(void** handle, int error) {
  static char object;
  *handle = &object;
  return error;
}

int cuInit(unsigned flags) {
  return cuda()->init_error != 0 ? cuda()->init_error : cuda()->count == 0 ? kNoDevice : 0;
}

int cuDriverGetVersion(int* version) {
  char* minor = NULL;
  const long major = strtol(cuda()->version, &minor, 10);
  return give(version, (int)(major * 1000 + strtol(minor + 1, NULL, 10) * 10));
}

int cuGetErrorName(int code, const char** name) {
  *name = code == kNoDevice ? "CUDA_ERROR_NO_DEVICE"
          : code == 218     ? "CUDA_ERROR_INVALID_PTX"
          : code == 222     ? "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"
          : code == 701     ? "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"
          : code == 803     ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"
                            : "CUDA_ERROR_UNKNOWN";
  return 0;
}

// NVRTC asks for the driver's cache through this.
int cuGetExportTable(const void** table, const void* id) {
  *table = NULL;
  return kNotSupported;
}

int cuDeviceGetCount(int* count) {
  return give(count, cuda()->count);
}

int cuDeviceGet(int* device, int index) {
  return index >= 0 && index < cuda()->count ? give(device, index) : 101;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "%s", cuda()->cards[device].name);
  return 0;
}

int cuDeviceGetUuid(char* uuid, int device) {
  memcpy(uuid, cuda()->cards[device].uuid, 16);
  return cuda()->cards[device].has_uuid ? 0 : kNotSupported;
}

int cuDeviceGetPCIBusId(char* address, int size, int device) {
  return snprintf(address, size, "%s", cuda()->cards[device].pci) > 0 ? 0 : kNotSupported;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  *bytes = (size_t)8 << 30;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  switch (attribute) {
    case 1:  // Threads in a block.
      return give(value, 1024);
    case 8:  // Shared memory.
      return give(value, 48 << 10);
    case 75:
      return give(value, cuda()->cards[device].major);
    case 76:
      return give(value, cuda()->cards[device].minor);
    default:
      return give(value, 1);
  }
}

int cuCtxCreate_v2(void** context, unsigned flags, int device) {
  return make_handle(context, cuda()->context_error);
}

int cuCtxCreate_v4(void** context, void* parameters, unsigned flags, int device) {
  return make_handle(context, cuda()->context_error);
}

int cuModuleLoadDataEx(void** module) {
  return make_handle(module, cuda()->module_error);
}

int cuModuleLoad(void** module) {
  return make_handle(module, cuda()->module_error);
}

int cuLaunchKernel(void) {
  return cuda()->launch_error;
}

int cuFuncGetAttribute(int* value) {
  return give(value, 1024);
}

int cuMemAlloc_v2(void** memory, size_t size) {
  *memory = calloc(1, size);
  return 0;
}

int cuMemHostAlloc(void** memory, size_t size) {
  return cuMemAlloc_v2(memory, size);
}

int cuMemHostGetDevicePointer_v2(void** memory, void* host) {
  *memory = host;
  return 0;
}

#define FREES(name)        \
  int name(void* memory) { \
    free(memory);          \
    return 0;              \
  }
#define COPIES(name)                                  \
  int name(void* to, const void* from, size_t size) { \
    memmove(to, from, size);                          \
    return 0;                                         \
  }
#define MAKES_HANDLE(name)         \
  int name(void** handle) {        \
    return make_handle(handle, 0); \
  }
#define SUCCEEDS(name) \
  int name(void) {     \
    return 0;          \
  }

FREES(cuMemFree_v2)
FREES(cuMemFreeHost)
COPIES(cuMemcpyAsync)
COPIES(cuMemcpyDtoDAsync_v2)
COPIES(cuMemcpyDtoHAsync_v2)
COPIES(cuMemcpyDtoH_v2)
COPIES(cuMemcpyHtoDAsync_v2)
COPIES(cuMemcpyHtoD_v2)
MAKES_HANDLE(cuCtxPopCurrent_v2)
MAKES_HANDLE(cuEventCreate)
MAKES_HANDLE(cuModuleGetFunction)
MAKES_HANDLE(cuStreamCreate)
SUCCEEDS(cuCtxDestroy_v2)
SUCCEEDS(cuCtxEnablePeerAccess)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxSetCacheConfig)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuDeviceCanAccessPeer)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuProfilerStop)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
// NOLINTEND(readability-identifier-naming)
