#pragma once

#include "pleat/client/control/client.h"

namespace pleat::control {

std::string name_of(const DaemonAddress& address);
OsHandle connect_to(const DaemonAddress& address, Duration patience);
/// Empty if it is not Pleat.
std::string rights_at(const DaemonAddress& address);

}  // namespace pleat::control
