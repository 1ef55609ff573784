// Plain TCP sockets. Failures throw.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

OsHandle connect_tcp(const std::string& host, int port, Duration timeout);

/// The 4 bytes of an IPv4 address, also one mapped into IPv6, or the 16 of another. Empty if it is neither.
std::string parse_ip_address(const std::string& text);
/// May block for seconds. Empty if the name is unknown.
std::vector<std::uint32_t> look_up_ipv4(const std::string& name);

}  // namespace pleat::io
