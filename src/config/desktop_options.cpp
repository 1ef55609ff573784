// The options for sharing the machine with its user.
#include "option_tables.h"

namespace pleat::config {

std::vector<Option> desktop_options() {
  return {};
}

}  // namespace pleat::config
