#pragma once

#include "overview.h"

namespace pleat::server {

/// Needs no script, and no file but itself. A project that needs a key shows only its number.
std::string status_page(const Overview& overview);

}  // namespace pleat::server
