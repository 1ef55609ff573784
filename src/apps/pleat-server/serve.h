#pragma once

#include "pleat/base/command_line.h"

namespace pleat::server {

/// The `serve` command. Returns after SIGTERM or SIGINT.
void serve(CommandLine& line);

}  // namespace pleat::server
