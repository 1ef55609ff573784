// Turns a policy into the list of files and folders that a core may use.
#pragma once

#include <vector>

#include "pleat/system/sandbox/sandbox.h"

namespace pleat::sandbox {

enum class Access { kList, kRead, kRun, kWrite, kDevice, kConnect };

struct Grant {
  /// Has no links in it. A folder's grant covers all that is beneath it.
  fs::path path;
  Access access;
};

std::vector<Grant> grants(const Policy& policy, const io::Environment& environment);

}  // namespace pleat::sandbox
