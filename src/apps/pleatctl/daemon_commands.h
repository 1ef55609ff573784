// The commands for a daemon. Each takes the rest of the command line and returns the exit code.
#pragma once

#include "pleat/base/command_line.h"

#include "target.h"

namespace pleat {

int status_command(CommandLine& line, const Target& target);
int top_command(CommandLine& line, const Target& target);
int log_command(CommandLine& line, const Target& target);
int history_command(CommandLine& line, const Target& target);
int pause_command(CommandLine& line, const Target& target);
int unpause_command(CommandLine& line, const Target& target);
int finish_command(CommandLine& line, const Target& target);
int get_command(CommandLine& line, const Target& target);
int set_command(CommandLine& line, const Target& target);
int hand_back_command(CommandLine& line, const Target& target);
int dump_command(CommandLine& line, const Target& target);
int shutdown_command(CommandLine& line, const Target& target);
/// These work whether or not the daemon runs.
int join_command(CommandLine& line, const Target& target);
int leave_command(CommandLine& line, const Target& target);
int labs_command(CommandLine& line, const Target& target);
int import_command(CommandLine& line, const Target& target);
int machines_command(CommandLine& line, const Target& target);

}  // namespace pleat
