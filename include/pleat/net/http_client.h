// Blocking HTTP and HTTPS calls. TLS is always verified, and redirects are followed only for GET.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/error.h"
#include "pleat/base/stream.h"

namespace pleat::net {

/// No whole reply arrived. The message names the stage that failed.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct ClientOptions {
  /// Empty to follow http_proxy, https_proxy, all_proxy and no_proxy.
  std::string proxy;
  std::string proxy_user;
  std::string proxy_password;
  /// Empty for SSL_CERT_FILE, or else the system's authorities.
  std::filesystem::path ca_file;
  /// For connecting, and for a transfer that has all but stopped.
  Duration timeout = std::chrono::seconds(120);
};

struct ClientReply {
  int status = 0;
  /// By lower-case name.
  std::map<std::string, std::string> headers;
  /// Unless it went to a Sink.
  std::string body;

  bool ok() const { return status / 100 == 2; }
  std::string header(const std::string& name) const;
  /// The time by the sender's clock.
  std::optional<WallTime> date() const;
  std::optional<Duration> retry_after() const;
};

struct ClientRequest {
  std::string method = "GET";
  std::string url;
  /// Each "Name: value".
  std::vector<std::string> headers;
  Source* body = nullptr;
  std::uint64_t body_size = 0;
  /// Sees the status and headers, and returns where the body goes: null to keep it, up to
  /// limits::kMessageBytes.
  std::function<Sink*(const ClientReply&)> route_body;
  /// Counts the bytes of the bodies.
  std::function<void(std::uint64_t sent, std::uint64_t received)> on_progress;
};

/// A URL for messages: without its path, which can hold a unit's id, a secret between client and server.
std::string origin_of(const std::string& url);

/// Any status is a reply. What the Source or a Sink throws passes through.
ClientReply perform(const ClientRequest& request, const ClientOptions& options, const std::stop_token& stop);

}  // namespace pleat::net
