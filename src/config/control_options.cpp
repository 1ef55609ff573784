// The options for who may control the daemon.
#include "option_tables.h"

namespace pleat::config {

std::vector<Option> control_options() {
  return {};
}

}  // namespace pleat::config
