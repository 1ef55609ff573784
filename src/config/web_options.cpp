// The options for the dashboard and the metrics.
#include "option_tables.h"

namespace pleat::config {

std::vector<Option> web_options() {
  return {};
}

}  // namespace pleat::config
