// A server's folder, opened. Any number of processes may have it open at once.
#pragma once

#include <string>
#include <string_view>

#include "pleat/server/database.h"
#include "pleat/server/keyring.h"
#include "pleat/server/payload_store.h"

namespace pleat::server {

struct Site {
  /// Refuses a folder that already holds a server's files.
  static void create(const fs::path& folder, const Addresses& addresses, const KeyTerms& terms, WallTime now);
  explicit Site(const fs::path& path);

  /// Throws if there is none.
  Project project(std::int64_t id);

  const fs::path folder;
  Database database;
  Keyring keyring;
  const PayloadStore store;
};

struct Endpoint {
  /// An IPv6 address has no brackets.
  std::string host;
  int port = 0;
};

/// "HOST:PORT" or "[IPV6]:PORT"; the host may be empty. The port may be left out if there is a default.
Endpoint parse_endpoint(std::string_view text, std::optional<int> default_port = std::nullopt);

struct Url {
  bool tls = false;
  Endpoint endpoint;

  /// Leaves out the scheme's own port.
  std::string text() const;
  bool is_loopback() const;
};

/// Takes http or https, a host and a port, and nothing more.
Url parse_url(std::string_view text);

}  // namespace pleat::server
