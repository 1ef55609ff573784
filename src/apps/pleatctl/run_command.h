// pleatctl run INPUTS --out DIR [OPTION ...]
#pragma once

#include "pleat/base/command_line.h"

namespace pleat {

/// Returns 0 once the unit is finished, and 130 if it was stopped and can be resumed. Throws if it failed.
int run_command(CommandLine& line);

}  // namespace pleat
