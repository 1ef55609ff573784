// What a monitor asks of a server: /healthz and /status.json.
#pragma once

#include "incoming.h"
#include "overview.h"

namespace pleat::server {

/// 200 if this server can give out work and take results, and otherwise 503 with the reasons.
net::ServerReply health_reply(Site& site, const ServiceOptions& options, WallTime now);
/// What the status page shows of the projects.
net::ServerReply status_reply(const Overview& overview);

}  // namespace pleat::server
