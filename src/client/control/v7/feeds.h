// Output that is too large to hold. A feed reads its files one message at a time, at the reader's pace.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat::control {

class LogFeed {
 public:
  enum class From { kStart, kTail };

  explicit LogFeed(From from) : from_(from) {}

  /// Nothing until the log has grown. A log that was rotated is read to its end, then the new one restarts.
  std::optional<std::string> next(const fs::path& path);

 private:
  void open(const fs::path& path);
  std::optional<std::string> read_message();

  From from_;
  std::optional<InputFile> file_;
  std::uint64_t offset_ = 0;
  bool restart_ = true;
  bool in_backlog_ = true;
};

class TrajectoryFeed {
 public:
  explicit TrajectoryFeed(fs::path unit_folder) : folder_(std::move(unit_folder)) {}

  const fs::path& folder() const { return folder_; }
  /// The topology, then each frame. After nothing, it may have more once the core has written more.
  std::optional<std::string> next();

 private:
  fs::path folder_;
  std::optional<std::size_t> atoms_;
  int frames_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace pleat::control
