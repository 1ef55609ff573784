#include "pleat/server/api/address.h"

#include <algorithm>
#include <cctype>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

/// Its host is safe in a page and in a command.
bool is_plain_origin(const std::optional<net::Url>& url) {
  return url && url->is_http() && url->path == "/" && url->query.empty() && !url->has_login_or_fragment &&
         std::ranges::all_of(url->host, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':';
         });
}

}  // namespace

net::Url parse_url(std::string_view text) {
  const std::optional<net::Url> url = net::Url::parse(text);
  if (!is_plain_origin(url) || url->port() == 0) {
    throw Error(
        "'{}' is not a server's URL. Give http or https, a host and perhaps a port: https://example.org:8443",
        printable(text));
  }
  return *url;
}

net::Url parse_endpoint(std::string_view text) {
  const bool any_host = text.starts_with(':');
  std::optional<net::Url> url = net::Url::parse(fmt::format("http://{}{}", any_host ? "any" : "", text));
  if (!is_plain_origin(url) || !url->stated_port) {
    throw Error("'{}' is not an address and port, such as 127.0.0.1:8080 or [::1]:8080", printable(text));
  }
  url->host = any_host ? "" : url->host;
  return *url;
}

}  // namespace pleat::server
