// Makes a server's folder in such a way that a command that is killed can simply be repeated.
#pragma once

#include <functional>
#include <string_view>

#include "pleat/server/storage/site.h"

namespace pleat::server {

/// `fill` writes the keys and payloads, and last of all makes the database. Until it has returned, a marker
/// keeps other commands off the folder. `purpose` tells a repeat of this command from another one.
void found_site(const fs::path& folder, const Backends& backends, std::string_view purpose,
                const std::function<void()>& fill);

/// Throws if the folder has that marker.
void require_founded(const fs::path& folder);

}  // namespace pleat::server
