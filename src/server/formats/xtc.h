// The XTC trajectory format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/content.h"

#include "frame.h"

namespace pleat::server {

/// Copies the next frame with `step_offset` added to its step, and returns it as it was; nothing at the end.
/// Throws, naming `what`, if the frame is cut short, is not XTC or holds a number that is not finite. It does
/// not decode the positions.
std::optional<Frame> copy_xtc_frame(Source& input, Sink& output, std::int64_t step_offset,
                                    const std::string& what);

/// `frame` holds one that copy_xtc_frame() takes.
PositionReader xtc_positions(const Content& frame, const std::string& what);

}  // namespace pleat::server
