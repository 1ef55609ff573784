// The secrets that open the API. The database keeps only their hashes.
#pragma once

#include <string>

#include "pleat/server/database/database.h"

namespace pleat::server {

enum class Access { kReadOnly, kReadWrite };

/// Returns the secret, which cannot be had again.
std::string add_token(TokenTable& tokens, const std::string& name, Access access, WallTime now);

}  // namespace pleat::server
