// Where a server is reached, and where it listens.
#pragma once

#include "pleat/system/net/url.h"

namespace pleat::server {

/// Takes http or https, a host and a port, and nothing more.
net::Url parse_url(std::string_view text);
/// Takes "HOST:PORT" or "[IPV6]:PORT". The host may be empty.
net::Url parse_endpoint(std::string_view text);

}  // namespace pleat::server
