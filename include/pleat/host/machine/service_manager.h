// The manager that runs this program as a service, if there is one.
#pragma once

#include <string>

#include "pleat/base/clock.h"

namespace pleat::host {

bool has_service_manager();
/// The time without a sign of life after which the program counts as hung; zero if nobody watches.
Duration watchdog_limit();
/// `lines` are those of sd_notify(3). Throws SystemError.
void notify_service_manager(const std::string& lines);

}  // namespace pleat::host
