// One unit's trajectory file, in either format.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "pleat/base/archive/tar.h"

#include "trr.h"
#include "xtc.h"

namespace pleat::server {

struct TrajectoryFormat {
  decltype(&copy_xtc_frame) copy_frame;
  decltype(&xtc_positions) positions;
};
inline constexpr TrajectoryFormat kXtcFormat{copy_xtc_frame, xtc_positions};
inline constexpr TrajectoryFormat kTrrFormat{copy_trr_frame, trr_positions};

/// Decodes every frame, and shows each to `visit` with its bytes. Throws if the file is garbled.
void walk_frames(const archive::Member& file, const TrajectoryFormat& format,
                 const std::function<void(const Frame&, const Content&)>& visit);

/// The same, but also throws unless there is one frame, of the same atoms, every `interval` steps up to
/// `last_step`.
void walk_due_frames(const archive::Member& file, const TrajectoryFormat& format, std::int64_t interval,
                     std::int64_t last_step, const std::function<void(const Frame&, const Content&)>& visit);

}  // namespace pleat::server
