// Pleat is no service here, since a service cannot rely on reaching the GPU.
#include "pleat/host/machine/service_manager.h"

namespace pleat::host {

bool has_service_manager() {
  return false;
}

Duration watchdog_limit() {
  return {};
}

void notify_service_manager(const std::string& /*lines*/) {}

}  // namespace pleat::host
