// pleatctl demo [--units N] [--out DIR]
#pragma once

#include "pleat/base/arguments.h"

namespace pleat {

/// Folds the bundled protein with a private server and daemon on loopback.
int demo_command(Arguments& arguments);

}  // namespace pleat
