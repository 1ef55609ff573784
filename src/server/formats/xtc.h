// The XTC trajectory format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/content.h"

#include "frame.h"

namespace pleat::server {

inline constexpr std::uint32_t kXtcMagic = 1995;
/// More are compressed.
inline constexpr std::uint32_t kMostPlainAtoms = 9;

/// Copies the next frame with `step_offset` added to its step, and returns it as it was; nothing at the end.
/// Throws, naming `what`, if the frame is cut short, is not XTC or holds a number that is not finite. It does
/// not decode the positions.
std::optional<Frame> copy_xtc_frame(Source& input, Sink& output, std::int64_t step_offset,
                                    const std::string& what);

/// `frame` holds one that copy_xtc_frame() takes.
PositionReader xtc_positions(const Content& frame, const std::string& what);

/// To a thousandth of a nanometre, as the core writes them.
std::string encode_xtc_frame(const Frame& head, std::span<const Vec3> positions);

}  // namespace pleat::server
