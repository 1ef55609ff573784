// The machine's user accounts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/files.h"

namespace pleat::host {

/// On Windows, only whether it is this process's own account, with no less integrity.
using UserId = std::uint32_t;

/// Whose socket is at the other end of a TCP connection within this machine. Nothing if that socket has been
/// closed, since the kernel then forgets.
std::optional<UserId> peer_user(const OsHandle& socket);

/// Root, this process's user, or a member of this process's group.
bool is_own_or_root(UserId user);
/// Whether logind says that the user has the active session on one of the machine's own screens.
bool is_at_screen(UserId user);
/// What an account that is not the daemon's can do to be treated like it, as the start of a sentence.
std::string how_to_gain_rights();

}  // namespace pleat::host
