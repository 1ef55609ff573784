// Text for a person's terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pleat {

/// Standard output is a terminal that has colours, and NO_COLOR is not set.
bool wants_color();

/// The lines of text from a daemon, with nothing left in them that could steer the terminal.
std::vector<std::string> safe_lines(std::string_view text);

/// Each takes one safe line, and colours it if colour is wanted.
std::string paint_status_line(const std::string& line);
std::string paint_log_line(const std::string& line);

}  // namespace pleat
