// The part of CUDA's driver that the fast path uses. Everything runs at once, in the order of the calls.
//
//   EMULATED_ARCHITECTURE   86 for compute capability 8.6; by default 75
//   EMULATED_SHARED_BYTES   the shared memory that a block can have; by default 64 KiB
//   EMULATED_LAUNCH_LOG     a file that gets the name, blocks and threads of each kernel that runs
//   EMULATED_BEST_THREADS   a launch takes the longer, the more its blocks differ from this; by default 512
//
// NOLINTBEGIN(readability-identifier-naming,performance-no-int-to-ptr)
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include "threads.h"

namespace {

int setting(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : usual;
}

std::map<CUfunction, std::string> kernel_names;
double clock_ms = 0;

struct Launch {
  CUfunction function;
  unsigned blocks, threads, shared_bytes;
  std::vector<std::vector<std::max_align_t>> arguments;

  const emulator::Entry& entry() const { return *reinterpret_cast<const emulator::Entry*>(function); }

  void run() {
    if (const char* log = std::getenv("EMULATED_LAUNCH_LOG")) {
      std::ofstream(log, std::ios::app) << kernel_names[function] << ' ' << blocks << ' ' << threads << '\n';
    }
    clock_ms += std::abs(static_cast<int>(threads) - setting("EMULATED_BEST_THREADS", 512));
    std::vector<void*> pointers;
    pointers.reserve(arguments.size());
    for (auto& argument : arguments) {
      pointers.push_back(argument.data());
    }
    emulator::run_grid(entry(), blocks, threads, shared_bytes, pointers.data());
  }
};

constexpr std::size_t kPage = 4096;

/// The pages of each allocation.
std::map<CUdeviceptr, std::span<char>> allocations;
CUgraph capturing = nullptr;
int contexts = 0;

/// A real driver refuses these while it captures, or without a context.
CUresult immediate() {
  return capturing != nullptr ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
         : contexts == 0      ? CUDA_ERROR_INVALID_CONTEXT
                              : CUDA_SUCCESS;
}

template <typename Handle>
CUresult make_handle(Handle* handle) {
  static std::max_align_t object;
  *handle = reinterpret_cast<Handle>(&object);
  return CUDA_SUCCESS;
}

}  // namespace

struct CUevent_st {
  double reached_ms = 0;
};

struct CUgraph_st {
  std::vector<Launch> launches;
};

struct CUgraphExec_st : CUgraph_st {};

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_INVALID_CONTEXT ? "CUDA_ERROR_INVALID_CONTEXT" : "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const int architecture = setting("EMULATED_ARCHITECTURE", 75);
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? architecture / 10
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? architecture % 10
           : attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
               ? 16
               : setting("EMULATED_SHARED_BYTES", 64 << 10);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return make_handle(context);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = 0;
  return immediate();
}

CUresult cuCtxPushCurrent(CUcontext /*context*/) {
  ++contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  --contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  *least = *greatest = 0;
  return immediate();
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned /*flags*/, int /*priority*/) {
  return make_handle(stream);
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st();
  return immediate();
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream /*stream*/) {
  event->reached_ms = clock_ms;
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent first, CUevent second) {
  *milliseconds = static_cast<float>(second->reached_ms - first->reached_ms);
  return immediate();
}

/// The memory ends where a forbidden page begins, and has another before it.
CUresult cuMemAlloc(CUdeviceptr* memory, std::size_t bytes) {
  const std::size_t aligned = (bytes + 15) / 16 * 16;
  const std::size_t usable = (aligned + kPage - 1) / kPage * kPage;
  auto* pages =
      static_cast<char*>(mmap(nullptr, usable + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + kPage, usable, PROT_READ | PROT_WRITE);
  std::memset(pages + kPage, 0xff, usable);
  *memory = reinterpret_cast<CUdeviceptr>(pages + kPage + usable - aligned);
  allocations[*memory] = {pages, usable + 2 * kPage};
  return immediate();
}

CUresult cuMemFree(CUdeviceptr memory) {
  const std::span<char> pages = allocations.extract(memory).mapped();
  munmap(pages.data(), pages.size());
  return immediate();
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  *memory = std::malloc(bytes);
  return immediate();
}

CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream /*stream*/) {
  std::memcpy(reinterpret_cast<void*>(to), from, bytes);
  return immediate();
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream /*stream*/) {
  std::memcpy(to, reinterpret_cast<void*>(from), bytes);
  return immediate();
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return cuMemcpyDtoHAsync(reinterpret_cast<void*>(to), from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr memory, unsigned char value, std::size_t bytes, CUstream /*stream*/) {
  std::memset(reinterpret_cast<void*>(memory), value, bytes);
  return immediate();
}

/// Real machine code gives a module whose kernels do nothing.
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  const auto* path = static_cast<const char*>(image);
  const bool is_machine_code = std::strncmp(path + 1, "ELF", 3) == 0;
  *module = static_cast<CUmodule>(is_machine_code ? nullptr : dlopen(path, RTLD_NOW));
  return is_machine_code || *module != nullptr ? immediate() : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = static_cast<CUfunction>(
      module != nullptr ? dlsym(module, (std::string(name) + "_entry").c_str()) : nullptr);
  kernel_names[*function] = name;
  return module == nullptr || *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                        unsigned threads, unsigned /*thread_y*/, unsigned /*thread_z*/, unsigned shared_bytes,
                        CUstream /*stream*/, void** arguments, void** /*extra*/) {
  if (function == nullptr || contexts == 0) {
    return contexts == 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
  }
  Launch launch{function, blocks, threads, shared_bytes};
  for (std::size_t index = 0; index < launch.entry().argument_count; ++index) {
    const std::size_t bytes = launch.entry().argument_bytes[index];
    std::memcpy(launch.arguments.emplace_back(bytes / sizeof(std::max_align_t) + 1).data(), arguments[index],
                bytes);
  }
  if (capturing != nullptr) {
    capturing->launches.push_back(std::move(launch));
  } else {
    launch.run();
  }
  return CUDA_SUCCESS;
}

/// Only compute capability 9.0 can start a kernel early.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  if (config->numAttrs > 0 && setting("EMULATED_ARCHITECTURE", 75) < 90) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  return cuLaunchKernel(function, config->gridDimX, 1, 1, config->blockDimX, 1, 1, config->sharedMemBytes,
                        config->hStream, arguments, extra);
}

CUresult cuStreamBeginCapture(CUstream /*stream*/, CUstreamCaptureMode /*mode*/) {
  const CUresult result = immediate();
  capturing = new CUgraph_st();
  return result;
}

CUresult cuStreamEndCapture(CUstream /*stream*/, CUgraph* graph) {
  *graph = std::exchange(capturing, nullptr);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long /*flags*/) {
  *ready = new CUgraphExec_st{*graph};
  return immediate();
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream /*stream*/) {
  std::ranges::for_each(graph->launches, &Launch::run);
  return immediate();
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return CUDA_SUCCESS;
}

#define RETURNS(result, name, ...) \
  CUresult name(__VA_ARGS__) {     \
    return result;                 \
  }

RETURNS(CUDA_SUCCESS, cuInit, unsigned)
RETURNS(CUDA_SUCCESS, cuDevicePrimaryCtxRelease, CUdevice)
RETURNS(CUDA_SUCCESS, cuFuncSetAttribute, CUfunction, CUfunction_attribute, int)
RETURNS(CUDA_SUCCESS, cuModuleUnload, CUmodule)
RETURNS(CUDA_SUCCESS, cuStreamDestroy, CUstream)
RETURNS(CUDA_SUCCESS, cuStreamWaitEvent, CUstream, CUevent, unsigned)
RETURNS(immediate(), cuEventSynchronize, CUevent)
RETURNS(immediate(), cuStreamSynchronize, CUstream)

// NOLINTEND(readability-identifier-naming,performance-no-int-to-ptr)
