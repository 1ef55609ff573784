#include "pleat/host/machine/service_manager.h"

#include <systemd/sd-daemon.h>

#include "pleat/base/environment.h"
#include "pleat/base/error.h"

namespace pleat::host {

bool has_service_manager() {
  return !variable("NOTIFY_SOCKET").empty();
}

Duration watchdog_limit() {
  std::uint64_t microseconds = 0;
  return Duration(sd_watchdog_enabled(0, &microseconds) > 0 ? microseconds / 1000 : 0);
}

void notify_service_manager(const std::string& lines) {
  if (const int status = sd_notify(0, lines.c_str()); status < 0) {
    throw SystemError(-status, "Cannot report to systemd");
  }
}

}  // namespace pleat::host
