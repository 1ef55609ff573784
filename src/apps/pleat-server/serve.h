#pragma once

#include "pleat/base/arguments.h"

namespace pleat::server {

/// The `serve` command. Returns after SIGTERM or SIGINT.
void serve(Arguments& arguments);

}  // namespace pleat::server
