// Copies of a whole server: backups, and moves between back ends.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Whether `path` is `folder` or is below it, once links are followed. Neither need exist.
bool lies_within(const fs::path& path, const fs::path& folder);

/// Makes `out` a backup of one moment, while the server runs. An earlier backup there is brought up to date.
/// This and restore() finish their work before they throw for a payload that is damaged or missing.
void back_up(Site& site, const fs::path& out, const Report& report);

/// What becomes of a backup's keys and tokens, any of which may have been revoked since.
enum class Secrets { kReplace, kKeep };

/// Makes a new server's folder from a backup, which is only read.
void restore(const fs::path& backup, const fs::path& folder, const Backends& backends, Secrets secrets,
             const Report& report);

/// Moves an embedded database, the folder's payloads or both to `to`. Nothing is deleted, and until it has
/// succeeded the server is as it was.
void move_site(Site& site, const Backends& to, const Report& report);

}  // namespace pleat::server
