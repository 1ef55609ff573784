// What the log says at the start, so that one pasted log is enough to diagnose a machine.
#pragma once

#include "pleat/client/config/settings.h"
#include "pleat/host/gpus/devices.h"

namespace pleat::daemon {

/// The program, the system and the options, with secrets masked.
void log_banner(const config::Config& config, const config::Settings& settings);
/// Follows once the drivers have answered, and again whenever the devices change.
void log_devices(const host::Inventory& inventory);

}  // namespace pleat::daemon
