// What a client fetches with a plain GET: the root, the lab's statements, the cores and the list of GPUs.
#pragma once

#include "incoming.h"

namespace pleat::server {

/// Only what the database lists is served, so no path leads anywhere else.
std::optional<net::ServerReply> get_file(Site& site, const net::ServerRequest& request);

}  // namespace pleat::server
