#pragma once

namespace pleat {

/// Why a process ended, in terms that hold on every operating system.
enum class ExitCause {
  /// By itself, with an exit code.
  kExited,
  /// It was asked to stop, and had no handler for that.
  kEndedFromOutside,
  /// With no chance to react, as when the machine runs out of memory.
  kKilled,
  kCrashed,
};

}  // namespace pleat
