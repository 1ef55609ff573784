// What a server does by itself, between requests.
#pragma once

#include "work_routes.h"

namespace pleat::server {

/// As Service::keep_house().
void do_chores(Site& site, WorkRoutes& routes, int round);

}  // namespace pleat::server
