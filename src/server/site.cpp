#include "pleat/server/site.h"

#include <algorithm>
#include <cctype>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr const char* kDatabaseFile = "server.db";

fs::path existing_site(const fs::path& folder) {
  if (!fs::exists(folder / kDatabaseFile)) {
    throw Error("{0} is not a server's folder: it has no {1}. Make one with: pleat-server init {0} --url URL",
                folder.string(), kDatabaseFile);
  }
  return fs::absolute(folder).lexically_normal();
}

int default_port(bool tls) {
  return tls ? 443 : 80;
}

}  // namespace

void Site::create(const fs::path& folder, const Addresses& addresses, const KeyTerms& terms, WallTime now) {
  for (const char* name : {kDatabaseFile, "root.pem", "keys"}) {
    if (fs::exists(folder / name)) {
      throw Error("{} already holds {}, which will not be overwritten. Choose another folder",
                  folder.string(), name);
    }
  }
  make_directories(folder);
  Keyring::create(folder, terms, now);
  Database::create(folder / kDatabaseFile, addresses);
}

Site::Site(const fs::path& path)
    : folder(existing_site(path)),
      database(folder / kDatabaseFile),
      keyring(folder),
      store(folder / "payloads") {}

Project Site::project(std::int64_t id) {
  if (std::optional<Project> found = database.project(id)) {
    return *std::move(found);
  }
  throw Error("there is no project {}. List them with: pleat-server status {}", id, folder.string());
}

Endpoint parse_endpoint(std::string_view text, std::optional<int> default_port) {
  const bool bracketed = text.starts_with('[') && text.find(']') != std::string_view::npos;
  const std::size_t end = bracketed ? text.find(']') + 1 : std::min(text.find(':'), text.size());
  const std::string_view host = bracketed ? text.substr(1, end - 2) : text.substr(0, end);
  const std::string_view rest = text.substr(end);
  const int stated = rest.starts_with(':') ? parse_number<int>(rest.substr(1)).value_or(-1) : -1;
  const int port = rest.empty() ? default_port.value_or(-1) : stated;
  const bool plain = std::ranges::all_of(host, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == ':';
  });
  if (!plain || port < 0 || port > 65535) {
    throw Error("'{}' is not an address and port, such as 127.0.0.1:8080 or [::1]:8080", printable(text));
  }
  return {std::string(host), port};
}

Url parse_url(std::string_view text) {
  const bool tls = text.starts_with("https://");
  if (tls || text.starts_with("http://")) {
    std::string_view rest = text.substr(text.find("//") + 2);
    if (rest.ends_with('/')) {
      rest.remove_suffix(1);
    }
    if (rest.find_first_of("/?#@") == std::string_view::npos) {
      const Endpoint endpoint = parse_endpoint(rest, default_port(tls));
      if (!endpoint.host.empty() && endpoint.port != 0) {
        return {tls, endpoint};
      }
    }
  }
  throw Error(
      "'{}' is not a server's URL. Give http or https, a host and perhaps a port: https://example.org:8443",
      printable(text));
}

std::string Url::text() const {
  const bool ipv6 = endpoint.host.find(':') != std::string::npos;
  return fmt::format("{}://{}{}", tls ? "https" : "http", ipv6 ? "[" + endpoint.host + "]" : endpoint.host,
                     endpoint.port == default_port(tls) ? "" : fmt::format(":{}", endpoint.port));
}

bool Url::is_loopback() const {
  const std::string& host = endpoint.host;
  return to_lower(host) == "localhost" || host == "::1" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

}  // namespace pleat::server
