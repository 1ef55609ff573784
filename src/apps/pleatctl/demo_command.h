// pleatctl demo [--units N] [--out DIR]
#pragma once

#include "pleat/base/command_line.h"

namespace pleat {

/// Folds the bundled protein with a private server and daemon on loopback.
int demo_command(CommandLine& line);

}  // namespace pleat
