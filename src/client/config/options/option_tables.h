// The parts of the option table.
#pragma once

#include <vector>

#include "pleat/client/config/options.h"

namespace pleat::config {

inline Option checked(Option option, std::string (*check)(const Option&, std::string_view),
                      Reach reach = Option().reach) {
  option.check = check;
  option.reach = reach;
  return option;
}

std::vector<Option> control_options();
std::vector<Option> desktop_options();
std::vector<Option> service_options();
std::vector<Option> web_options();

/// All of FAHClient's options, in the order in which version 7.6 lists them and with its defaults.
std::span<const Option> v7_options();
/// Whether FAHClient gives None for it while it is unset, rather than an empty string.
bool is_none_when_unset(std::string_view name);

}  // namespace pleat::config
