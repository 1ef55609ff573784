// The parts of the option table.
#pragma once

#include <vector>

#include "pleat/config/options.h"

namespace pleat::config {

std::vector<Option> control_options();
std::vector<Option> desktop_options();
std::vector<Option> service_options();
std::vector<Option> web_options();

}  // namespace pleat::config
