// URLs, as libcurl reads them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pleat::net {

struct Url {
  /// Nothing if it is malformed. Any scheme will do.
  static std::optional<Url> parse(std::string_view text);

  bool is_http() const { return scheme == "http" || scheme == "https"; }
  bool is_loopback() const;
  /// The stated port, or else that of HTTP or HTTPS.
  int port() const;
  /// The scheme, the host, and the port unless that is the scheme's own.
  std::string origin() const;

  std::string scheme;
  /// An IPv6 address has no brackets.
  std::string host;
  std::optional<int> stated_port;
  /// At least "/".
  std::string path;
  std::string query;
  bool has_login_or_fragment = false;
};

/// For a part of a path, or a name or a value in a query.
std::string percent_encoded(std::string_view text);
/// Of a name or a value in a query, where "+" stands for a space.
std::string percent_decoded(std::string text);

}  // namespace pleat::net
