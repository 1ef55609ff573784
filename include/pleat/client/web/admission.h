// Which requests are served. A browser will send any site's request to a local port, so besides the peer's
// address, the name that it asked for and the page that asked are checked.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/client/control/access.h"
#include "pleat/system/net/request_head.h"

namespace pleat::web {

struct Sites {
  /// In lower case. Addresses and localhost need not be listed.
  std::vector<std::string> hosts;
  /// "https://*.example.org" stands for example.org and every name under it.
  std::vector<std::string> origins;
};

struct Refusal {
  int status = 403;
  std::string text;
};

/// Judges Host and Origin.
std::optional<Refusal> check_site(const net::RequestHead& request, const Sites& sites);

/// The gate's rights, except that another machine, or whoever comes through a proxy, always needs the
/// password, and so has none while there is no password.
control::Rights rights_of(control::Gate& gate, const control::Peer& peer, const net::RequestHead& request);

/// Whether the request is from this machine, by root, the daemon's user or its group, through no proxy and
/// for no other site's page.
bool is_from_owner(const control::Peer& peer, const net::RequestHead& request);

/// Why these settings turn the request away, with the remedy. `gate` must be configured with them.
std::optional<std::string> why_shut_out(control::Gate& gate, bool enabled, const control::Peer& peer,
                                        const net::RequestHead& request);

/// From an Authorization header: Bearer, or Basic with any user name.
std::optional<std::string> password_in(const net::RequestHead& request);

}  // namespace pleat::web
