#pragma once

#include "pleat/base/clock.h"
#include "pleat/base/files.h"

namespace pleat::io {

/// When it was last written or renamed. The present, if it has gone.
WallTime changed_at(const fs::path& file);

}  // namespace pleat::io
