// How many atoms a trajectory will have, before any core has opened the run.
#pragma once

#include <cstdint>
#include <vector>

#include "pleat/contracts/unitfile/settings.h"

namespace pleat::server {

/// `masses` are in daltons. The core finds water by its bonds and this by the order of the masses, so a
/// solute's count is an estimate.
std::int64_t count_selected(const unitfile::AtomSelection& selection, const std::vector<float>& masses);

}  // namespace pleat::server
