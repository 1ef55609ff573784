#include "trajectory.h"

namespace pleat::server {

void walk_frames(const archive::Member& file, const TrajectoryFormat& format,
                 const std::function<void(const Frame&, const Content&)>& visit) {
  ContentReader input(file.content);
  std::uint64_t end = 0;
  FunctionSink counter([&](std::string_view bytes) { end += bytes.size(); });
  for (std::uint64_t start = 0;
       const std::optional<Frame> frame = format.copy_frame(input, counter, 0, file.path); start = end) {
    const Content bytes = file.content.part(start, end - start);
    const PositionReader next = format.positions(bytes, file.path);
    for (std::uint32_t atom = 0; atom < frame->atoms; ++atom) {
      next();
    }
    visit(*frame, bytes);
  }
}

void walk_due_frames(const archive::Member& file, const TrajectoryFormat& format, std::int64_t interval,
                     std::int64_t last_step, const std::function<void(const Frame&, const Content&)>& visit) {
  const std::int64_t due = interval > 0 ? last_step / interval : 0;
  std::int64_t frames = 0;
  std::uint32_t atoms = 0;
  walk_frames(file, format, [&](const Frame& frame, const Content& bytes) {
    if (++frames > due) {
      throw Error("{} has more than the {} frames that are due", file.path, due);
    }
    if (frame.step != frames * interval) {
      throw Error("frame {} of {} is at step {} instead of {}", frames, file.path, frame.step,
                  frames * interval);
    }
    if (std::exchange(atoms, frame.atoms) != frame.atoms && frames > 1) {
      throw Error("the frames of {} differ in their number of atoms", file.path);
    }
    visit(frame, bytes);
  });
  if (frames != due) {
    throw Error("{} has {} frames instead of {}", file.path, frames, due);
  }
}

}  // namespace pleat::server
