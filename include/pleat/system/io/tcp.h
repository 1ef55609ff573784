// Plain TCP sockets. Failures throw.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

UniqueFd listen_tcp(std::uint32_t ipv4_address, int port);
/// Connecting, reads and writes fail after `timeout`.
UniqueFd connect_tcp(const std::string& host, int port, Duration timeout);
/// The address at the other end of a connection to listen_tcp(); empty if the peer has gone.
std::string peer_address(const UniqueFd& socket);

/// May block for seconds. Empty if the name is unknown.
std::vector<std::uint32_t> look_up_ipv4(const std::string& name);

}  // namespace pleat::io
