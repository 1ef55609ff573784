// One card, through CUDA's driver. A failed call throws an OpenMMException that gives the driver's code.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <cuda.h>

namespace pleat::fast {

/// Work on one lane runs in order, and beside that of the others.
enum class Lane { kMain, kPme, kBonded };

/// Which kernels are started before those that they follow have ended, and wait on the card instead. That
/// hides the time that a launch takes, but the waiting blocks take room from others.
enum class EarlyStart {
  kNone,
  /// Those that run alone, and PME's first, which a small system waits for longest.
  kSerial,
  /// Pair and bonded forces too.
  kAll,
  /// No setting, but the mark of a kernel that none includes.
  kNever,
};

struct Kernel {
  CUfunction function = nullptr;
  int threads = 0;
  int shared_bytes = 0;
  /// The least setting that includes this kernel.
  EarlyStart early_from = EarlyStart::kSerial;

  /// The blocks that give at least so many threads.
  int blocks_for(std::size_t count) const { return static_cast<int>((count + threads - 1) / threads); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;
using Graph = Owned<CUgraphExec>;
using Event = Owned<CUevent>;

/// Owns the memory and modules that it hands out. Every call but the constructor and the queries needs a
/// `Scope`.
class Device {
 public:
  /// Makes the card's context current for this thread.
  class Scope {
   public:
    explicit Scope(const Device& device);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  explicit Device(int index);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  /// 86 for compute capability 8.6.
  int architecture() const;
  /// The most that one block can have.
  int shared_bytes() const;

  /// The memory is zeroed.
  template <typename Element>
  Element* allocate(std::size_t count) {
    return static_cast<Element*>(allocate_bytes(count * sizeof(Element)));
  }
  template <typename Element>
  Element* allocate(const std::vector<Element>& values) {
    auto* memory = allocate<Element>(values.size());
    upload(memory, values.data(), values.size());
    return memory;
  }
  void release(void* memory);
  /// In the host's memory, where kernels can write it.
  int* allocate_flag();

  // These run on the main lane. Those that involve the host wait until they are done.
  template <typename Element>
  void upload(Element* to, const Element* from, std::size_t count) {
    upload_bytes(to, from, count * sizeof(Element));
  }
  /// For up to 64 KiB, which the driver takes at once. It does not wait.
  template <typename Element>
  void send(Element* to, const std::vector<Element>& values) {
    send_bytes(to, values.data(), values.size() * sizeof(Element));
  }
  template <typename Element>
  void download(Element* to, const Element* from, std::size_t count) {
    download_bytes(to, from, count * sizeof(Element));
  }
  template <typename Element>
  void copy(Element* to, const Element* from, std::size_t count) {
    copy_bytes(to, from, count * sizeof(Element));
  }
  template <typename Element>
  void clear(Element* memory, std::size_t count) {
    clear_bytes(memory, count * sizeof(Element));
  }

  CUmodule load(const std::string& image);
  static Kernel kernel(CUmodule module, const char* name, int threads, int shared_bytes = 0);

  template <typename... Arguments>
  void launch(const Kernel& kernel, Lane lane, int blocks, const Arguments&... arguments) {
    std::array<const void*, sizeof...(Arguments)> pointers{static_cast<const void*>(&arguments)...};
    launch_with(kernel, lane, blocks, pointers.data());
  }
  /// For the launches that follow. Any but `kNone` needs compute capability 9.0.
  void set_early_start(EarlyStart which) { early_start_ = which; }
  /// Makes the other lanes wait for what the main lane has been given so far.
  void fork();
  /// Makes the main lane wait for the others.
  void join();

  /// Between these two, launches are recorded and not run.
  void begin_capture();
  Graph end_capture();
  void launch(const Graph& graph);

  static Event make_event();
  /// Puts the event behind what the main lane has been given.
  void record(const Event& event);
  /// Sleeps until the card has reached the event.
  static void wait(const Event& event);
  /// The card must have reached both.
  static float milliseconds_between(const Event& first, const Event& second);

 private:
  CUstream stream(Lane lane) const { return streams_.at(static_cast<std::size_t>(lane)); }
  void* allocate_bytes(std::size_t bytes);
  void send_bytes(void* to, const void* from, std::size_t bytes);
  void upload_bytes(void* to, const void* from, std::size_t bytes);
  void download_bytes(void* to, const void* from, std::size_t bytes);
  void copy_bytes(void* to, const void* from, std::size_t bytes);
  void clear_bytes(void* memory, std::size_t bytes);
  void launch_with(const Kernel& kernel, Lane lane, int blocks, const void** arguments);
  void close();

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  EarlyStart early_start_ = EarlyStart::kNone;
  std::array<CUstream, 3> streams_{};
  /// One for each lane.
  std::array<CUevent, 3> marks_{};
  std::vector<void*> memory_;
  std::vector<void*> flags_;
  std::vector<CUmodule> modules_;
};

}  // namespace pleat::fast
