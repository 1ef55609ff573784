#include "pleat/client/web/admission.h"

#include <algorithm>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/address_list.h"
#include "pleat/system/net/url.h"

namespace pleat::web {
namespace {

using control::Rights;

bool holds_only(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

/// Whoever controls any other name could point it at this machine, and have its pages count as ours.
bool is_our_host(std::string_view host, const Sites& sites) {
  if (const std::size_t colon = host.rfind(':');
      colon != std::string_view::npos && holds_only(host.substr(colon + 1), "0123456789")) {
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    return holds_only(host.substr(1, host.size() - 2), "0123456789abcdef:.");
  }
  host.remove_suffix(host.ends_with('.') ? 1 : 0);
  return host == "localhost" || config::parse_ipv4(host) || std::ranges::count(sites.hosts, host) > 0;
}

bool is_proxied(const net::RequestHead& request) {
  return request.headers.contains("forwarded") || request.headers.contains("x-forwarded-for") ||
         request.headers.contains("x-real-ip");
}

bool origin_matches(const std::string& pattern, const std::string& origin) {
  const std::size_t star = pattern.find("*.");
  if (star == std::string::npos) {
    return origin == pattern;
  }
  const std::string scheme = pattern.substr(0, star);
  return origin == scheme + pattern.substr(star + 2) ||
         (origin.starts_with(scheme) && origin.ends_with(pattern.substr(star + 1)));
}

}  // namespace

std::optional<Refusal> check_site(const net::RequestHead& request, const Sites& sites) {
  const std::string host = to_lower(request.header("host"));
  if (!is_our_host(host, sites)) {
    return Refusal{403, fmt::format("Pleat does not answer to the name '{}'. Use the machine's address, or "
                                    "add the name to allowed-hosts",
                                    printable(host, 100))};
  }
  const std::string origin = to_lower(request.header("origin"));
  if (request.headers.contains("origin") && origin != "http://" + host && origin != "https://" + host &&
      std::ranges::none_of(sites.origins,
                           [&](const std::string& item) { return origin_matches(item, origin); })) {
    // As version 8 answers.
    return Refusal{401, fmt::format("Pages from '{}' may not use Pleat. If you trust that site, add it to "
                                    "allowed-origins",
                                    printable(origin, 100))};
  }
  return std::nullopt;
}

Rights rights_of(control::Gate& gate, const control::Peer& peer, const net::RequestHead& request) {
  const Rights rights = gate.rights_of(peer);
  if (control::is_loopback(peer.address) && !is_proxied(request)) {
    return rights;
  }
  return std::min(rights, gate.has_password() ? Rights::kStranger : Rights::kNone);
}

bool is_from_owner(const control::Peer& peer, const net::RequestHead& request) {
  const std::string own_site = "http://" + to_lower(request.header("host"));
  const std::optional<net::Url> url = net::Url::parse(own_site);
  return control::is_loopback(peer.address) && peer.is_own && !is_proxied(request) && url &&
         url->is_loopback() && to_lower(request.header("origin")) == own_site;
}

std::optional<std::string> why_shut_out(control::Gate& gate, bool enabled, const control::Peer& peer,
                                        const net::RequestHead& request) {
  if (!enabled) {
    return "The dashboard is turned off. To turn it on, run pleatctl set web-enable true on that machine";
  }
  if (gate.rights_of(peer) == Rights::kNone) {
    return fmt::format(
        "The option allow leaves out {0}, which is this browser's address. To let it in, add {0} with "
        "pleatctl set allow on that machine",
        peer.address);
  }
  if (rights_of(gate, peer, request) == Rights::kNone) {
    return "Without a password, no other machine may use the dashboard. To set one, run pleatctl set "
           "password on that machine";
  }
  return std::nullopt;
}

std::optional<std::string> password_in(const net::RequestHead& request) {
  const std::string header = request.header("authorization");
  const std::size_t space = std::min(header.find(' '), header.size());
  const std::string scheme = to_lower(header.substr(0, space));
  const std::string credentials(trim(header.substr(space)));
  if (scheme == "basic") {
    const std::string login = from_base64(credentials).value_or("");
    return login.substr(login.find(':') + 1);
  }
  return scheme == "bearer" ? std::optional(credentials) : std::nullopt;
}

}  // namespace pleat::web
