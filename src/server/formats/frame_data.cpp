#include "frame_data.h"

namespace pleat::server {

std::optional<FrameData> read_frame(Source& input, const TrajectoryFormat& format, std::int64_t step_offset,
                                    const std::string& what) {
  std::string bytes;
  FunctionSink copy([&](std::string_view more) { bytes += more; });
  const std::optional<Frame> head = format.copy_frame(input, copy, 0, what);
  if (!head) {
    return std::nullopt;
  }
  FrameData frame{*head};
  frame.head.step = static_cast<std::uint32_t>((head->step + step_offset) % kStepWrap);
  const Content content(std::move(bytes));
  const PositionReader next = format.positions(content, what);
  const bool is_trr = format.positions == kTrrFormat.positions;
  for (const auto& [list, is_held] : {std::pair(&frame.positions, true), std::pair(&frame.velocities, is_trr),
                                      std::pair(&frame.forces, head->has_forces)}) {
    for (std::uint32_t atom = 0; is_held && atom < head->atoms; ++atom) {
      list->push_back(next());
    }
  }
  return frame;
}

void write_frame(const FrameData& frame, Sink& output) {
  output.write(frame.velocities.empty()
                   ? encode_xtc_frame(frame.head, frame.positions)
                   : encode_trr_frame(frame.head, {frame.positions, frame.velocities, frame.forces}));
}

}  // namespace pleat::server
