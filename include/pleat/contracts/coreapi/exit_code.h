// The exit codes of Folding@home cores. Note that 0 is a failure.
#pragma once

#include <string_view>

namespace pleat::coreapi {

inline constexpr int kCoreRestart = 98;
inline constexpr int kCoreStartupError = 99;
inline constexpr int kFinishedUnit = 100;
inline constexpr int kInterrupted = 102;
inline constexpr int kClientDied = 103;
inline constexpr int kBadFileFormat = 111;
inline constexpr int kBadFrameChecksum = 112;
inline constexpr int kBadCoreFiles = 113;
inline constexpr int kBadWorkUnit = 114;
inline constexpr int kBadArguments = 115;
inline constexpr int kMissingWorkFiles = 116;
inline constexpr int kFileIoError = 117;
inline constexpr int kBadWorkChecksum = 118;
inline constexpr int kMallocError = 119;
inline constexpr int kUnstableMachine = 122;
inline constexpr int kEarlyUnitEnd = 123;
inline constexpr int kGpuInitializationError = 125;
inline constexpr int kGpuUnavailableError = 126;

/// "FINISHED_UNIT", or "UNKNOWN_ENUM" for a code that has no name.
std::string_view exit_code_name(int code);

}  // namespace pleat::coreapi
