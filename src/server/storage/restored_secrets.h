// A backup cannot know what was revoked after it was made, so a restore trusts none of its keys and tokens.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

void revoke_restored_tokens(Database& database, const Report& report);
/// Replaces the servers' keys and the core's. Without the root's key it can only remove the former, so that
/// nothing is served until they have been brought from where that key is.
void revoke_restored_keys(const fs::path& folder, WallTime now);
/// What the administrator must do before that folder can serve.
std::string steps_after_revoking(const fs::path& folder);

}  // namespace pleat::server
