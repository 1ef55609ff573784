// Whose a file is.
#pragma once

#include "pleat/base/files.h"

namespace pleat::io {

/// So that what root saves still belongs to the service's user. Others may at most keep the group.
void copy_owner(const fs::path& from, const fs::path& to);
bool belongs_to_root(const fs::path& file);

}  // namespace pleat::io
