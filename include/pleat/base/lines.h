#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pleat/base/stream.h"

namespace pleat {

/// Cuts bytes that arrive in any pieces into lines, in bounded memory. A line ends at CR or LF; empty lines
/// are skipped, and what a line holds past `max_bytes` is dropped.
class LineSplitter : public Sink {
 public:
  LineSplitter(std::size_t max_bytes, std::function<void(std::string_view)> on_line)
      : max_bytes_(max_bytes), on_line_(std::move(on_line)) {}

  void write(std::string_view bytes) override;
  /// Ends the line in progress.
  void flush();

 private:
  std::size_t max_bytes_;
  std::function<void(std::string_view)> on_line_;
  std::string line_;
};

}  // namespace pleat
