#include "threads.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <random>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

namespace emulator {
namespace {

constexpr unsigned kLanes = 32;

struct Stop {
  enum class Kind { kWarp, kBlock, kEnd };
  Kind kind = Kind::kEnd;
  int place = 0;

  bool operator==(const Stop&) const = default;
};

class Grid {
 public:
  Grid() {  // NOLINT(bugprone-random-generator-seed): a test must repeat.
    runtime_.meet_warp = [](std::uint64_t value, int place) { return instance().meet_warp(value, place); };
    runtime_.meet_block = [](int place) { instance().pause({Stop::Kind::kBlock, place}); };
  }

  /// It is never destroyed, since that would unwind the fibers through modules that are gone.
  static Grid& instance() {
    static Grid& grid = *new Grid();
    return grid;
  }

  void run(const Entry& entry, unsigned blocks, unsigned threads, std::size_t shared_bytes,
           void** arguments) {
    entry_ = &entry;
    arguments_ = arguments;
    runtime_.threads = threads;
    while (fibers_.size() < threads) {
      fibers_.emplace_back(std::allocator_arg, boost::context::protected_fixedsize_stack(256 << 10),
                           [this](boost::context::fiber&& scheduler) { return work(std::move(scheduler)); });
    }
    const bool backwards = random_() % 2 == 0;
    for (unsigned block = 0; block < blocks; ++block) {
      runtime_.block = backwards ? blocks - 1 - block : block;
      entry.prepare(&runtime_, shared_bytes);
      run_block();
    }
  }

 private:
  boost::context::fiber work(boost::context::fiber&& scheduler) {
    for (scheduler_ = std::move(scheduler);;) {
      entry_->run(arguments_);
      pause({});
    }
  }

  void pause(Stop stop) {
    stop_ = stop;
    scheduler_ = std::move(scheduler_).resume();
  }

  const std::uint64_t* meet_warp(std::uint64_t value, int place) {
    given_[runtime_.thread % kLanes] = value;
    pause({Stop::Kind::kWarp, place});
    return gathered_.data();
  }

  void require(bool agree, const Stop& one, const Stop& other) const {
    if (!agree) {
      std::fprintf(stderr,
                   "emulator: in block %u some threads are at line %d and others at line %d (0 is the end)\n",
                   runtime_.block, one.place, other.place);
      std::abort();
    }
  }

  /// Until it ends or reaches a barrier.
  Stop run_warp(unsigned warp, unsigned lane_order) {
    while (true) {
      Stop first;
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        runtime_.thread = warp * kLanes + (lane ^ lane_order);
        boost::context::fiber& fiber = fibers_[runtime_.thread];
        fiber = std::move(fiber).resume();
        first = lane == 0 ? stop_ : first;
        require(stop_ == first, first, stop_);
      }
      if (first.kind != Stop::Kind::kWarp) {
        return first;
      }
      gathered_ = given_;
    }
  }

  void run_block() {
    const unsigned warps = runtime_.threads / kLanes;
    for (Stop first{Stop::Kind::kBlock}; first.kind != Stop::Kind::kEnd;) {
      const unsigned start = random_();
      for (unsigned warp = 0; warp < warps; ++warp) {
        const Stop stop = run_warp((start % warps + warp) % warps, random_() % kLanes);
        first = warp == 0 ? stop : first;
        require(stop == first, first, stop);
      }
    }
  }

  Runtime runtime_;
  const Entry* entry_ = nullptr;
  void** arguments_ = nullptr;
  std::deque<boost::context::fiber> fibers_;
  boost::context::fiber scheduler_;
  Stop stop_;
  std::array<std::uint64_t, kLanes> given_{};
  std::array<std::uint64_t, kLanes> gathered_{};
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable.
  std::minstd_rand random_;
};

}  // namespace

void run_grid(const Entry& entry, unsigned blocks, unsigned threads, std::size_t shared_bytes,
              void** arguments) {
  Grid::instance().run(entry, blocks, threads, shared_bytes, arguments);
}

}  // namespace emulator
