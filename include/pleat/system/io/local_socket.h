// Sockets on this machine. The path of a Unix socket may be of any length.
#pragma once

#include <optional>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

/// Replaces whatever is at `path`. Only the owner and the owner's group may connect.
OsHandle listen_at(const fs::path& path);
/// Reads and writes on the socket fail after `timeout`.
OsHandle connect_to(const fs::path& path, Duration timeout);

/// These block, and are for any connected socket. False if the peer has gone.
bool send_all(const OsHandle& socket, std::string_view bytes);
/// Empty at the end; nothing after the socket's timeout.
std::optional<std::string> receive_some(const OsHandle& socket);
void end_sending(const OsHandle& socket);

/// A TCP port on 127.0.0.1 that was free a moment ago.
int free_loopback_port();

}  // namespace pleat::io
