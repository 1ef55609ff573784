// A trajectory's frame with all its numbers in memory, for what must change them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trajectory.h"

namespace pleat::server {

struct FrameData {
  Frame head;
  std::vector<Vec3> positions;
  /// Only a TRR frame has these.
  std::vector<Vec3> velocities;
  std::vector<Vec3> forces;
};

/// The next frame, with `step_offset` added to its step; nothing at the end.
std::optional<FrameData> read_frame(Source& input, const TrajectoryFormat& format, std::int64_t step_offset,
                                    const std::string& what);
/// As TRR if it has velocities, and otherwise as XTC.
void write_frame(const FrameData& frame, Sink& output);

}  // namespace pleat::server
