// The commands for a daemon. Each takes the rest of the command line and returns the exit code.
#pragma once

#include "pleat/base/arguments.h"

#include "target.h"

namespace pleat {

int status_command(Arguments& arguments, const Target& target);
int top_command(Arguments& arguments, const Target& target);
int log_command(Arguments& arguments, const Target& target);
int history_command(Arguments& arguments, const Target& target);
int pause_command(Arguments& arguments, const Target& target);
int unpause_command(Arguments& arguments, const Target& target);
int finish_command(Arguments& arguments, const Target& target);
int get_command(Arguments& arguments, const Target& target);
int set_command(Arguments& arguments, const Target& target);
int hand_back_command(Arguments& arguments, const Target& target);
int dump_command(Arguments& arguments, const Target& target);
int shutdown_command(Arguments& arguments, const Target& target);
/// This one works whether or not the daemon runs.
int join_command(Arguments& arguments, const Target& target);

}  // namespace pleat
