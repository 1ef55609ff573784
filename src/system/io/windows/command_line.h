// A child's arguments and variables, each as the one text that Windows hands over.
#pragma once

#include "pleat/system/io/process.h"

namespace pleat::io {

/// Throws if an argument of a batch file would be read as a command.
std::wstring to_command_line(const ProcessSpec& spec);
std::wstring to_block(const Environment& environment);

}  // namespace pleat::io
