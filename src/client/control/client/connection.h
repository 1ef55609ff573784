#pragma once

#include "pleat/client/control/client.h"

namespace pleat::control {

/// The folder is there, but this user may not use its socket.
class Barred : public NoDaemon {
 public:
  using NoDaemon::NoDaemon;
};

std::string name_of(const DaemonAddress& address);
OsHandle connect_to(const DaemonAddress& address, Duration patience);
/// Empty if it is not Pleat.
std::string rights_at(const DaemonAddress& address);

}  // namespace pleat::control
