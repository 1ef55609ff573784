// Makes an export follow an invalidation.
#pragma once

#include "export_folder.h"

namespace pleat::server {

/// Cuts the generations that no longer stand off a clone's files. Throws, and cuts none of them, if a
/// file holds anything else than what was exported there. It can be repeated after a kill.
void cut_invalidated(const fs::path& clone_folder, const Listing& listing);

}  // namespace pleat::server
