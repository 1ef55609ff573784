// Listening TCP sockets, over IPv4 and IPv6.
#pragma once

#include <string>

#include "pleat/base/files.h"

namespace pleat::net {

/// `address` is a name, an address, or empty for every address; port 0 is any free one.
/// Throws SystemError.
OsHandle listen_on(const std::string& address, int port);
int port_of(const OsHandle& socket);
/// The address at the other end, IPv4 in its own form even on an IPv6 socket. Empty if the peer has gone.
std::string peer_of(const OsHandle& socket);

}  // namespace pleat::net
