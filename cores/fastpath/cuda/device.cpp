#include "cuda/device.h"

#include <algorithm>

#include <fmt/core.h>

#include "cuda/driver.h"

namespace pleat::fast {
namespace {

CUdeviceptr address(const void* memory) {
  return reinterpret_cast<CUdeviceptr>(memory);
}

}  // namespace

Device::Scope::Scope(const Device& device) {
  require(cuCtxPushCurrent(device.context_), "selecting the card");
}

Device::Scope::~Scope() {
  CUcontext popped = nullptr;
  cuCtxPopCurrent(&popped);
}

Device::Device(int index) {
  require(cuInit(0), "starting CUDA");
  require(cuDeviceGet(&device_, index), "finding the card");
  require(cuDevicePrimaryCtxRetain(&context_, device_), "making a context");
  try {
    const Scope scope(*this);
    int least = 0;
    int greatest = 0;
    require(cuCtxGetStreamPriorityRange(&least, &greatest), "asking for priorities");
    // PME is a chain of narrow kernels, and the pair kernel fills whatever they leave.
    const std::array<int, 3> priorities{least, greatest, (least + greatest) / 2};
    for (std::size_t lane = 0; lane < streams_.size(); ++lane) {
      require(cuStreamCreateWithPriority(&streams_.at(lane), CU_STREAM_NON_BLOCKING, priorities.at(lane)),
              "making a stream");
      require(cuEventCreate(&marks_.at(lane), CU_EVENT_DISABLE_TIMING), "making an event");
    }
  } catch (...) {
    close();
    throw;
  }
}

Device::~Device() {
  close();
}

/// After a driver's error all of this fails, and there is nothing to be done about it.
void Device::close() {
  if (cuCtxPushCurrent(context_) == CUDA_SUCCESS) {
    for (CUstream stream : streams_) {
      if (stream != nullptr) {
        cuStreamSynchronize(stream);
        cuStreamDestroy(stream);
      }
    }
    for (CUevent mark : marks_) {
      if (mark != nullptr) {
        cuEventDestroy(mark);
      }
    }
    std::ranges::for_each(modules_, cuModuleUnload);
    std::ranges::for_each(memory_, cuMemFree, address);
    std::ranges::for_each(flags_, cuMemFreeHost);
    CUcontext popped = nullptr;
    cuCtxPopCurrent(&popped);
  }
  cuDevicePrimaryCtxRelease(device_);
}

int Device::architecture() const {
  return architecture_of(device_);
}

int Device::shared_bytes() const {
  return attribute_of(device_, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
}

void* Device::allocate_bytes(std::size_t bytes) {
  CUdeviceptr memory = 0;
  require(cuMemAlloc(&memory, std::max<std::size_t>(bytes, 1)), "allocating the card's memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): kernels take the address as a pointer.
  clear_bytes(memory_.emplace_back(reinterpret_cast<void*>(memory)), bytes);
  return memory_.back();
}

void Device::release(void* memory) {
  require(cuStreamSynchronize(stream(Lane::kMain)), "waiting for the card");
  std::erase(memory_, memory);
  require(cuMemFree(address(memory)), "freeing the card's memory");
}

int* Device::allocate_flag() {
  void* memory = nullptr;
  require(cuMemHostAlloc(&memory, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP), "allocating mapped memory");
  return new (flags_.emplace_back(memory)) int(0);
}

void Device::send_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) {
    require(cuMemcpyHtoDAsync(address(to), from, bytes, stream(Lane::kMain)), "copying to the card");
  }
}

void Device::upload_bytes(void* to, const void* from, std::size_t bytes) {
  send_bytes(to, from, bytes);
  require(cuStreamSynchronize(stream(Lane::kMain)), "copying to the card");
}

void Device::download_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0) {
    require(cuMemcpyDtoHAsync(to, address(from), bytes, stream(Lane::kMain)), "copying from the card");
    require(cuStreamSynchronize(stream(Lane::kMain)), "copying from the card");
  }
}

void Device::copy_bytes(void* to, const void* from, std::size_t bytes) {
  require(cuMemcpyDtoDAsync(address(to), address(from), bytes, stream(Lane::kMain)), "copying on the card");
}

void Device::clear_bytes(void* memory, std::size_t bytes) {
  if (bytes > 0) {
    require(cuMemsetD8Async(address(memory), 0, bytes, stream(Lane::kMain)), "clearing the card's memory");
  }
}

CUmodule Device::load(const std::string& image) {
  CUmodule module = nullptr;
  require(cuModuleLoadDataEx(&module, image.data(), 0, nullptr, nullptr), "loading CUDA module");
  return modules_.emplace_back(module);
}

Kernel Device::kernel(CUmodule module, const char* name, int threads, int shared_bytes) {
  Kernel kernel{nullptr, threads, shared_bytes};
  require(cuModuleGetFunction(&kernel.function, module, name), fmt::format("finding the kernel {}", name));
  if (shared_bytes > 0) {
    require(
        cuFuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes),
        "reserving shared memory");
  }
  return kernel;
}

void Device::launch_with(const Kernel& kernel, Lane lane, int blocks, const void** arguments) {
  if (blocks == 0) {
    return;
  }
  CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(blocks),
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = static_cast<unsigned>(kernel.threads),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(kernel.shared_bytes),
                              .hStream = stream(lane),
                              .attrs = &early,
                              .numAttrs = early_start_ >= kernel.early_from ? 1U : 0U};
  require(cuLaunchKernelEx(&config, kernel.function, const_cast<void**>(arguments), nullptr),
          "launching a kernel");
}

void Device::fork() {
  require(cuEventRecord(marks_[0], streams_[0]), "forking");
  for (std::size_t lane = 1; lane < streams_.size(); ++lane) {
    require(cuStreamWaitEvent(streams_.at(lane), marks_[0], 0), "forking");
  }
}

void Device::join() {
  for (std::size_t lane = 1; lane < streams_.size(); ++lane) {
    require(cuEventRecord(marks_.at(lane), streams_.at(lane)), "joining");
    require(cuStreamWaitEvent(streams_[0], marks_.at(lane), 0), "joining");
  }
}

void Device::begin_capture() {
  require(cuStreamBeginCapture(stream(Lane::kMain), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
          "beginning a graph");
}

Graph Device::end_capture() {
  CUgraph captured = nullptr;
  require(cuStreamEndCapture(stream(Lane::kMain), &captured), "ending a graph");
  const Owned<CUgraph> outline(captured, cuGraphDestroy);
  CUgraphExec graph = nullptr;
  require(cuGraphInstantiateWithFlags(&graph, captured, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY),
          "preparing a graph");
  return {graph, cuGraphExecDestroy};
}

void Device::launch(const Graph& graph) {
  require(cuGraphLaunch(graph.get(), stream(Lane::kMain)), "launching a graph");
}

Event Device::make_event() {
  CUevent event = nullptr;
  require(cuEventCreate(&event, CU_EVENT_BLOCKING_SYNC), "making an event");
  return {event, cuEventDestroy};
}

void Device::record(const Event& event) {
  require(cuEventRecord(event.get(), stream(Lane::kMain)), "recording an event");
}

void Device::wait(const Event& event) {
  require(cuEventSynchronize(event.get()), "waiting for the card");
}

float Device::milliseconds_between(const Event& first, const Event& second) {
  float milliseconds = 0;
  require(cuEventElapsedTime(&milliseconds, first.get(), second.get()), "timing the card");
  return milliseconds;
}

}  // namespace pleat::fast
