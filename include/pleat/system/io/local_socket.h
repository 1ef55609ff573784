// Sockets on this machine. The path of a Unix socket may be of any length.
#pragma once

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

/// Replaces whatever is at `path`. Only the owner and the owner's group may connect.
UniqueFd listen_at(const fs::path& path);
/// Reads and writes on the socket fail after `timeout`.
UniqueFd connect_to(const fs::path& path, Duration timeout);

/// A TCP port on 127.0.0.1 that was free a moment ago.
int free_loopback_port();

}  // namespace pleat::io
