// The largest inputs that Pleat takes. Each is well above what real projects need; docs/security.md lists
// them.
#pragma once

#include <cstdint>

namespace pleat::limits {

inline constexpr std::uint64_t kMiB = 1 << 20;
inline constexpr std::uint64_t kGiB = 1 << 30;

/// A JSON message, not counting its payload.
inline constexpr std::uint64_t kMessageBytes = 1 * kMiB;
inline constexpr int kMessageDepth = 32;
/// Values in one JSON message. Finding a member takes linear time, so this bounds the work too.
inline constexpr int kMessageValues = 20'000;

/// A unit or a result, as transferred.
inline constexpr std::uint64_t kPayloadBytes = 4 * kGiB;
/// A core archive, as transferred.
inline constexpr std::uint64_t kCoreArchiveBytes = 4 * kGiB;

/// A system or an integrator, which a core holds whole.
inline constexpr std::uint64_t kXmlBytes = 2 * kGiB;

inline constexpr std::uint64_t kArchiveEntries = 10'000;
/// All that one archive or compressed file expands to.
inline constexpr std::uint64_t kUnpackedBytes = 8 * kGiB;

/// A server keeps no more of a volunteer's name.
inline constexpr std::size_t kUserBytes = 100;

}  // namespace pleat::limits
