// An HTTP/1.1 server whose bodies stream both ways. Its handlers may block, but never on the peer: a
// connection has a thread only while there is something to do for it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "pleat/base/clock.h"
#include "pleat/base/content.h"
#include "pleat/base/error.h"
#include "pleat/system/net/request_head.h"

namespace pleat::net {

/// HEAD arrives as GET.
struct ServerRequest : RequestHead {
  /// The client's IP address.
  std::string peer;
  bool has_tls = false;
};

struct ServerReply {
  ServerReply(int status, std::string content_type, std::string text);
  ServerReply(int status, std::string content_type, std::unique_ptr<Source> body, std::uint64_t size);

  int status;
  Headers headers;
  /// Its first `size` bytes are sent.
  std::unique_ptr<Source> body;
  std::uint64_t size;
};

/// The file, or the part of it that the request's Range asks for.
ServerReply file_reply(const ServerRequest& request, std::unique_ptr<InputFile> file);
ServerReply content_reply(const ServerRequest& request, const Content& content);

/// Takes a request's body as it arrives. The calls come one at a time, from any thread.
struct BodyReceiver {
  /// A reply ends the request, with the rest of its body unread.
  std::function<std::optional<ServerReply>(std::string_view)> take;
  std::function<ServerReply()> finish;
  /// Comes in place of finish() if the connection ends first.
  std::function<void()> cut_short = [] {};
};

/// Only a BodyReceiver has `Expect: 100-continue` answered.
using Answer = std::variant<ServerReply, BodyReceiver>;

/// What counts as one sender: an IPv4 address, or the /64 of an IPv6 one, which is what one customer gets.
std::string network_of(const std::string& address);

struct ServerOptions {
  /// A name, an IPv4 or IPv6 address, or empty for every address.
  std::string address = "127.0.0.1";
  /// 0 for any free one.
  int port = 0;
  /// PEM files; both empty for plain HTTP.
  fs::path tls_certificate;
  fs::path tls_key;
  /// Past this, slow connections are closed to make room. If none is slow, new ones wait their turn.
  std::size_t max_connections = 10'000;
  /// The same for one network_of(), but a new one is closed. 0 for no limit. This machine has none.
  std::size_t connections_per_address = 256;
  /// A connection that is older than this is slow if it has moved less than 10 kB a second.
  Duration slow_after = std::chrono::seconds(5);
  std::uint32_t max_header_bytes = 16 << 10;
  /// For the TLS handshake and a whole request header.
  Duration header_timeout = std::chrono::seconds(30);
  /// For each step of a body, either way.
  Duration stall_timeout = std::chrono::seconds(120);
};

/// Throws unless they can be served.
void check_tls_files(const ServerOptions& options);

struct ConnectionCounts {
  std::atomic<std::int64_t> open = 0;
  /// Those that were closed or turned away for a limit.
  std::atomic<std::int64_t> dropped = 0;
};

class HttpServer {
 public:
  /// Called from many threads at once. An exception, also a BodyReceiver's, becomes a 500.
  using Handler = std::function<Answer(const ServerRequest&)>;

  /// Serves from now until destruction, which cuts every connection and waits for the handlers.
  HttpServer(const ServerOptions& options, Handler handler,
             std::shared_ptr<ConnectionCounts> counts = std::make_shared<ConnectionCounts>());
  ~HttpServer();

  int port() const;
  /// New connections get these options, but for the address and the port. It reads the TLS files again, and
  /// throws with nothing changed if they cannot be used.
  void reconfigure(const ServerOptions& options);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace pleat::net
