// The TRR trajectory format, as the core writes it: in single precision, with a box, positions, velocities
// and perhaps forces. The calls are those of xtc.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/content.h"

#include "frame.h"

namespace pleat::server {

std::optional<Frame> copy_trr_frame(Source& input, Sink& output, std::int64_t step_offset,
                                    const std::string& what);
PositionReader trr_positions(const Content& frame, const std::string& what);

}  // namespace pleat::server
