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
/// It goes on with the velocities, and then with any forces.
PositionReader trr_positions(const Content& frame, const std::string& what);
/// `lists` are the positions, the velocities and the forces, which may be empty.
std::string encode_trr_frame(const Frame& head, const std::array<std::span<const Vec3>, 3>& lists);

}  // namespace pleat::server
