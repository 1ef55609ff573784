// The server's HTTP interface (docs/protocol.md).
#pragma once

#include "pleat/net/http_server.h"
#include "pleat/server/site.h"

namespace pleat::server {

/// Keeps nothing between calls, so any thread of any process may answer any request.
net::ServerReply answer(Site& site, net::ServerRequest& request);

}  // namespace pleat::server
