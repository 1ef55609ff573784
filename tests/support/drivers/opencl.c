// A stand-in OpenCL driver, for the real loader. By itself it only lists its cards. With a backend, each card
// is one of PoCL's devices under the card's identity, and really computes.
#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "script.h"

struct Object {
  cl_icd_dispatch* dispatch;
};

static const struct Script* plan;
static cl_platform_id platform;
static cl_device_id devices[kMaxCards];
/// All null without a backend.
static cl_icd_dispatch backend;

static cl_int reply(const void* value, size_t length, size_t size, void* out, size_t* out_size) {
  if (out != NULL && size < length) {
    return CL_INVALID_VALUE;
  }
  if (out != NULL) {
    memcpy(out, value, length);
  }
  if (out_size != NULL) {
    *out_size = length;
  }
  return CL_SUCCESS;
}

#define REPLY(type, value) reply((const void*)&(type){value}, sizeof(type), size, out, out_size)
#define REPLY_TEXT(text) reply(text, strlen(text) + 1, size, out, out_size)

static cl_int platform_info(cl_platform_id id, cl_platform_info what, size_t size, void* out,
                            size_t* out_size) {
  return REPLY_TEXT(what == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd"
                    : what == CL_PLATFORM_VERSION  ? "OpenCL 3.0 stand-in"
                                                   : "Stand-in");
}

static cl_int device_ids(cl_platform_id id, cl_device_type type, cl_uint most, cl_device_id* out,
                         cl_uint* count) {
  for (int i = 0; out != NULL && i < plan->count && i < (int)most; ++i) {
    out[i] = devices[i];
  }
  if (count != NULL) {
    *count = plan->count;
  }
  return plan->count > 0 ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int invented_info(cl_device_info what, size_t size, void* out, size_t* out_size) {
  switch (what) {
    case CL_DEVICE_VERSION:
      return REPLY_TEXT("OpenCL 3.0 stand-in");
    case CL_DEVICE_VENDOR:
      return REPLY_TEXT("Stand-in");
    case CL_DEVICE_EXTENSIONS:
      return REPLY_TEXT("cl_khr_fp64 cl_khr_int64_base_atomics");
    case CL_DEVICE_PLATFORM:
      return REPLY(void*, platform);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
      return REPLY(cl_ulong, (cl_ulong)8 << 30);
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return REPLY(cl_ulong, 48 << 10);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return REPLY(size_t, 1024);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
      return REPLY(cl_uint, 1);
    default:
      return CL_INVALID_VALUE;
  }
}

static cl_int pci_info(const struct Card* card, size_t size, void* out, size_t* out_size) {
  cl_uint parts[4];
  const char* text = card->pci;
  for (int i = 0; i < 4 && card->pci[0] != 0; ++i) {
    char* end = NULL;
    parts[i] = strtoul(text, &end, 16);
    text = end + 1;
  }
  return card->pci[0] != 0 ? reply(parts, sizeof parts, size, out, out_size) : CL_INVALID_VALUE;
}

static cl_int device_info(cl_device_id id, cl_device_info what, size_t size, void* out, size_t* out_size) {
  const struct Card* card = plan->cards;
  while (devices[card - plan->cards] != id && card < plan->cards + plan->count - 1) {
    ++card;
  }
  switch (what) {
    case CL_DEVICE_NAME:
      return REPLY_TEXT(card->name);
    case CL_DRIVER_VERSION:
      return REPLY_TEXT(plan->version);
    case CL_DEVICE_VENDOR_ID:
      return REPLY(cl_uint, card->vendor);
    case CL_DEVICE_UUID_KHR:
      return card->has_uuid ? reply(card->uuid, sizeof card->uuid, size, out, out_size) : CL_INVALID_VALUE;
    case CL_DEVICE_PCI_BUS_INFO_KHR:
      return pci_info(card, size, out, out_size);
    case CL_DEVICE_TYPE:
      // OpenMM is told the truth, so that it picks the kernels that suit PoCL.
      return REPLY(cl_device_type,
                   plan->backend[0] != 0 && dlopen("libOpenMM.so", RTLD_LAZY | RTLD_NOLOAD) != NULL
                       ? CL_DEVICE_TYPE_CPU
                       : CL_DEVICE_TYPE_GPU);
    default:
      return backend.clGetDeviceInfo != NULL ? backend.clGetDeviceInfo(id, what, size, out, out_size)
                                             : invented_info(what, size, out, out_size);
  }
}

static cl_int keep_device(cl_device_id id) {
  return CL_SUCCESS;
}

static cl_context refuse_context(const cl_context_properties* properties, cl_uint count,
                                 const cl_device_id* ids,
                                 void (*notify)(const char*, const void*, size_t, void*), void* data,
                                 cl_int* error) {
  if (error != NULL) {
    *error = plan->context_error != 0 ? plan->context_error : CL_DEVICE_NOT_AVAILABLE;
  }
  return NULL;
}

static cl_int refuse_launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                            const size_t* offset, const size_t* global, const size_t* local, cl_uint count,
                            const cl_event* wait_for, cl_event* event) {
  return plan->launch_error;
}

static cl_icd_dispatch* stand_alone(void) {
  static cl_icd_dispatch dispatch = {.clGetPlatformInfo = platform_info,
                                     .clCreateContext = refuse_context,
                                     .clRetainDevice = keep_device,
                                     .clReleaseDevice = keep_device};
  static struct Object objects[kMaxCards + 1];
  for (int i = 0; i <= kMaxCards; ++i) {
    objects[i].dispatch = &dispatch;
  }
  for (int i = 0; i < kMaxCards; ++i) {
    devices[i] = (cl_device_id)&objects[i];
  }
  platform = (cl_platform_id)&objects[kMaxCards];
  return &dispatch;
}

/// Returns PoCL's own table, made writable.
static cl_icd_dispatch* stand_on_backend(void) {
  char kinds[4 * kMaxCards + 1] = "";
  for (int i = 0; i < plan->count; ++i) {
    snprintf(kinds + 4 * (size_t)i, 5, "cpu ");
  }
  setenv("POCL_DEVICES", kinds, 1);
  void* library = dlopen(plan->backend, RTLD_LAZY | RTLD_LOCAL);
  if (library == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    abort();
  }
  void* (*find)(const char*) = dlsym(library, "clGetExtensionFunctionAddress");
  ((clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
  cl_icd_dispatch* dispatch = ((struct Object*)platform)->dispatch;
  backend = *dispatch;
  backend.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMaxCards, devices, NULL);
  const size_t offset = (uintptr_t)dispatch % getpagesize();
  mprotect((char*)dispatch - offset, offset + sizeof *dispatch, PROT_READ | PROT_WRITE);
  return dispatch;
}

static cl_int platform_ids(cl_uint most, cl_platform_id* out, cl_uint* count) {
  if (plan == NULL) {
    plan = script(NULL);
    cl_icd_dispatch* dispatch = plan->backend[0] != 0 && plan->count > 0 ? stand_on_backend() : stand_alone();
    // These two hold the mark that would make a newer loader bypass the table.
    dispatch->clGetPlatformIDs = platform_ids;
    dispatch->clUnloadCompiler = NULL;
    dispatch->clGetDeviceIDs = device_ids;
    dispatch->clGetDeviceInfo = device_info;
    if (plan->context_error != 0) {
      dispatch->clCreateContext = refuse_context;
    }
    if (plan->launch_error != 0) {
      dispatch->clEnqueueNDRangeKernel = refuse_launch;
    }
  }
  if (out != NULL && most > 0) {
    *out = platform;
  }
  if (count != NULL) {
    *count = 1;
  }
  return CL_SUCCESS;
}

void* clGetExtensionFunctionAddress(const char* func_name) {
  return strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0 ? (void*)platform_ids
         : strcmp(func_name, "clGetPlatformInfo") == 0    ? (void*)platform_info
                                                          : NULL;
}
