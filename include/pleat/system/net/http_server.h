// An HTTP/1.1 server for handlers that block: each connection has a thread, and bodies stream both ways.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pleat/base/clock.h"
#include "pleat/base/content.h"
#include "pleat/base/error.h"
#include "pleat/system/net/request_head.h"

namespace pleat::net {

/// The peer went away, fell silent or broke HTTP's grammar, or the server is stopping. Handlers let it pass.
class ConnectionLost : public Error {
 public:
  using Error::Error;
};

/// HEAD arrives as GET.
struct ServerRequest : RequestHead {
  /// The first read answers `Expect: 100-continue`. It yields every byte that arrived before it throws.
  Source& body;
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

struct ServerOptions {
  /// A name, an IPv4 or IPv6 address, or empty for every address.
  std::string address = "127.0.0.1";
  /// 0 for any free one.
  int port = 0;
  /// PEM files; both empty for plain HTTP.
  fs::path tls_certificate;
  fs::path tls_key;
  /// Further connections wait in the kernel's queue.
  std::size_t max_connections = 256;
  std::uint32_t max_header_bytes = 16 << 10;
  /// For the TLS handshake and a whole request header.
  Duration header_timeout = std::chrono::seconds(30);
  /// For each step of a body, either way.
  Duration stall_timeout = std::chrono::seconds(120);
};

class HttpServer {
 public:
  /// Called from many threads at once. An exception becomes a 500.
  using Handler = std::function<ServerReply(ServerRequest&)>;

  /// Serves from now until destruction, which cuts every connection and waits for the handlers.
  HttpServer(const ServerOptions& options, Handler handler);
  ~HttpServer();

  int port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace pleat::net
