// Runs a kernel's threads as fibers, one block after another. A thread runs until it meets others at a
// shuffle, a vote or a barrier. The order of the lanes and warps changes from block to block, so that a
// result which depends on it shows, and so does most of what a missing barrier would do on a card.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

/// What a kernel sees of the emulator.
struct Runtime {
  unsigned thread = 0;
  unsigned block = 0;
  unsigned threads = 0;
  /// Waits for the whole warp, and returns the value that each lane gave. `place` says where in the source.
  const std::uint64_t* (*meet_warp)(std::uint64_t value, int place) = nullptr;
  void (*meet_block)(int place) = nullptr;
};

/// A module exports one for each kernel, as NAME_entry.
struct Entry {
  void (*prepare)(Runtime* runtime, std::size_t shared_bytes);
  void (*run)(void** arguments);
  std::size_t argument_count;
  const std::size_t* argument_bytes;
};

/// Aborts if threads do not all come to the same meeting.
void run_grid(const Entry& entry, unsigned blocks, unsigned threads, std::size_t shared_bytes,
              void** arguments);

}  // namespace emulator
