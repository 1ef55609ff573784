// Sockets on this machine. The path of a Unix socket may be of any length. On Windows the socket is a named
// pipe, and the file at its path holds the pipe's name.
#pragma once

#include <optional>

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

/// Replaces whatever is at `path`. Only the owner may connect, and on Linux the owner's group.
OsHandle listen_at(const fs::path& path);
OsHandle connect_to(const fs::path& path, Duration timeout);

/// These block for up to `timeout`, or without limit if it is zero, and are for any connected socket.
/// False if the peer has gone.
bool send_all(const OsHandle& socket, std::string_view bytes, Duration timeout);
/// Empty at the end; nothing after the timeout.
std::optional<std::string> receive_some(const OsHandle& socket, Duration timeout);
void end_sending(const OsHandle& socket);

}  // namespace pleat::io
