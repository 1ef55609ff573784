#pragma once

#include "overview.h"

namespace pleat::server {

/// Needs no script, and no file but itself. A project that needs a key shows only its number.
/// `title` is the lab's name, and `sought` a part of a volunteer's name or a team's number. Either may be
/// empty.
std::string status_page(const Overview& overview, const std::string& title, const std::string& sought);

}  // namespace pleat::server
