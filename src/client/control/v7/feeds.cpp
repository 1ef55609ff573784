#include "feeds.h"

#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/client/control/pyon.h"
#include "pleat/contracts/coreapi/viewer.h"

namespace pleat::control {
namespace {

/// HFM.NET takes the first message that is shorter than this for the end of the backlog.
constexpr std::size_t kLongMessage = 65535;
constexpr std::uint64_t kTailBytes = 16 << 10;
constexpr float kAngstromsPerNm = 10;

std::string read_at(const InputFile& file, std::uint64_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(file.read_at(offset, bytes));
  return bytes;
}

/// A line that fills the whole piece is cut, or it would never be sent.
void keep_whole_lines(std::string& piece, std::size_t most) {
  const std::size_t end = piece.rfind('\n', most - 1);
  piece.resize(end != std::string::npos ? end + 1 : piece.size() >= most ? most : 0);
}

}  // namespace

std::optional<std::string> LogFeed::next(const fs::path& path) {
  if (!file_) {
    open(path);
  }
  // Asked first, so that the old file's last lines are not missed.
  const bool replaced = file_ && (file_->path() != path || file_->was_replaced() || file_->size() < offset_);
  std::optional<std::string> message = read_message();
  if (!message && replaced) {
    open(path);
    message = read_message();
  }
  return message;
}

void LogFeed::open(const fs::path& path) {
  file_.reset();
  try {
    if (!fs::is_regular_file(path)) {
      return;
    }
    file_.emplace(path);
  } catch (const std::runtime_error&) {
    return;
  }
  offset_ = 0;
  restart_ = in_backlog_ = true;
  const std::uint64_t size = file_->size();
  if (std::exchange(from_, From::kStart) == From::kTail && size > kTailBytes) {
    offset_ = size - kTailBytes;
    offset_ += read_at(*file_, offset_, kTailBytes).find('\n') + 1;
  }
}

std::optional<std::string> LogFeed::read_message() {
  std::string piece = file_ ? read_at(*file_, offset_, kLogPieceBytes + 1) : "";
  const auto message = [&] {
    return pyon_message(restart_ ? "log-restart" : "log-update", pyon_bytes(piece));
  };
  if (in_backlog_ && piece.size() > kLogPieceBytes) {
    piece.resize(kLogPieceBytes);
  } else {
    keep_whole_lines(piece, kLogPieceBytes);
    while (in_backlog_ && message().size() + 1 >= kLongMessage) {
      keep_whole_lines(piece, piece.size() / 2);
    }
    if (piece.empty() && !in_backlog_) {
      return std::nullopt;
    }
    in_backlog_ = false;
  }
  std::string text = message();
  offset_ += piece.size();
  restart_ = false;
  return text;
}

std::optional<std::string> TrajectoryFeed::next() {
  try {
    // A core that goes back to a checkpoint writes those frames again.
    if (!atoms_ || coreapi::count_viewer_frames(folder_) < frames_) {
      const std::optional<coreapi::ViewerTopology> topology = coreapi::read_viewer_topology(folder_);
      if (!topology) {
        return std::nullopt;
      }
      atoms_ = topology->atoms.size();
      bytes_ = frames_ = 0;
      std::string body = coreapi::to_json(*topology);
      for (const std::string_view key : {R"("atoms":)", R"("bonds":)"}) {
        body.insert(body.find(key) + key.size(), " ");
      }
      return pyon_message("topology", body);
    }
    std::optional<coreapi::ViewerFrame> frame =
        bytes_ < coreapi::kViewerBytes ? coreapi::read_viewer_frame(folder_, frames_, *atoms_) : std::nullopt;
    if (!frame) {
      return std::nullopt;
    }
    for (std::array<float, 3>& position : *frame) {
      std::ranges::for_each(position, [](float& length) { length *= kAngstromsPerNm; });
    }
    std::string message = pyon_message("positions", coreapi::to_json(*frame));
    ++frames_;
    bytes_ += message.size();
    return message;
  } catch (const Error&) {
    // Another maker's core may be half-way through writing the file.
    return std::nullopt;
  }
}

}  // namespace pleat::control
