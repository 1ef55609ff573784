// What pleatd can do without becoming a daemon.
#pragma once

#include "pleat/client/config/config.h"

namespace pleat::pleatd {

void print_help();
void print_info();
void print_gpus(const config::Config& config);
/// Prints the warnings, and throws if the daemon would not start.
void print_verdict(const config::Config& config);
/// Asks on the terminal who is folding, and saves the answers.
void configure(const config::Config& config);

}  // namespace pleat::pleatd
