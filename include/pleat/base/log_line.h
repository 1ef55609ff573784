// The grammar of one line of the log.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pleat/base/log.h"

namespace pleat::log {

struct Line {
  Level level = Level::kInfo;
  std::optional<int> unit;
  std::optional<int> slot;
  bool from_core = false;
  /// What follows the stamp, the level and the labels.
  std::string_view text;
};

/// Takes a line with or without its stamp. A core's own WARNING: or ERROR: gives the level too.
Line parse_line(std::string_view line);

/// Makes a message one printable line that monitors cannot mistake for another. They search a whole line for
/// phrases such as ":Cleaning up", so one that a server, core or user has slipped in gets a space after its
/// colon.
std::string defuse(std::string_view message);

}  // namespace pleat::log
