// Walks the frames of an XTC trajectory without decoding their coordinates.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/stream.h"

namespace pleat::server {

struct XtcFrame {
  std::uint32_t atoms = 0;
  /// The format has only 32 bits for it, so a long trajectory's steps wrap around.
  std::uint32_t step = 0;
  float time_ps = 0;
};

/// Copies the next frame with `step_offset` added to its step, and returns it as it was; nothing at the end.
/// Throws, naming `what`, if the frame is cut short, is not XTC or holds a number that is not finite.
std::optional<XtcFrame> copy_xtc_frame(Source& input, Sink& output, std::int64_t step_offset,
                                       const std::string& what);

}  // namespace pleat::server
