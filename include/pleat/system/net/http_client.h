// Blocking HTTP and HTTPS calls. TLS is always verified, and redirects are followed only for GET.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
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

/// No known authority vouches for the server's certificate.
class UntrustedServer : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

/// Paces all the transfers that share it. Safe from any thread.
class RateLimit {
 public:
  /// In bytes a second; 0 for no limit. Transfers that are under way follow it.
  void set(std::uint64_t rate) { rate_ = rate; }
  /// How much to move at a time, so that the flow is even.
  std::size_t piece(std::size_t most) const;
  /// Waits until the bytes that were moved before these have had their time.
  void pass(std::size_t bytes, const std::stop_token& stop);
  /// Books the bytes, and returns when that wait ends.
  std::chrono::steady_clock::time_point reserve(std::size_t bytes, std::chrono::steady_clock::time_point now);

 private:
  std::atomic<std::uint64_t> rate_ = 0;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point free_at_;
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
  /// Null for none.
  std::shared_ptr<RateLimit> download_limit;
  std::shared_ptr<RateLimit> upload_limit;
  /// A call to this machine without TLS goes past any proxy, which could read it.
  bool direct_on_loopback = false;
};

struct ClientReply {
  int status = 0;
  /// By lower-case name.
  std::map<std::string, std::string> headers;
  /// Unless it went to a Sink.
  std::string body;
  /// The server's IP address. Empty if a proxy may have stood between.
  std::string address;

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
  /// Called again if a proxy answers the first try by asking for a log-in.
  std::function<std::unique_ptr<Source>()> open_body;
  std::uint64_t body_size = 0;
  /// Sees the status and headers, and returns where the body goes: null to keep it, up to
  /// limits::kMessageBytes.
  std::function<Sink*(const ClientReply&)> route_body;
  /// Counts the bytes of the bodies.
  std::function<void(std::uint64_t sent, std::uint64_t received)> on_progress;
};

struct Traffic {
  std::uint64_t received = 0;
  std::uint64_t sent = 0;
};

/// The bytes of every body that this process has moved, in failed requests too.
Traffic traffic();

/// A URL for messages: without its path, which can hold a unit's id, a secret between client and server.
std::string origin_of(const std::string& url);

/// Whether only the server could read a request to `url`: it has TLS, or never leaves this machine.
bool is_confidential(const std::string& url, const ClientOptions& options);

/// Any status is a reply. What the Source or a Sink throws passes through.
ClientReply perform(const ClientRequest& request, const ClientOptions& options, const std::stop_token& stop);

}  // namespace pleat::net
