// The machine's user accounts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat::host {

using UserId = std::uint32_t;

/// Whose socket is at the other end of a TCP connection within this machine. Nothing if that socket has been
/// closed, since the kernel then forgets.
std::optional<UserId> peer_user(const OsHandle& socket);

/// Root, this process's user, or a member of this process's group.
bool is_own_or_root(UserId user);
/// Whether logind says that the user has the active session on one of the machine's own screens.
bool is_at_screen(UserId user);
/// Its number if it has no name.
std::string own_group_name();

}  // namespace pleat::host
