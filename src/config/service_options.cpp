// The options for running as a service or a batch job.
#include "option_tables.h"

namespace pleat::config {

std::vector<Option> service_options() {
  return {};
}

}  // namespace pleat::config
