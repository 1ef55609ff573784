// Lengths of time as people write them.
#pragma once

#include <string_view>

#include "pleat/base/clock.h"

namespace pleat::config {

/// Reads "30m", "1.5h" or "1d 12h", from a second to a year. Throws an Error with an example.
Duration parse_length(std::string_view text);

}  // namespace pleat::config
