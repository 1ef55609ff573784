#include "pleat/system/net/http_server.h"

#include <algorithm>
#include <array>
#include <limits>
#include <list>
#include <thread>

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include "pleat/base/log.h"
#include "pleat/base/text.h"

#include "server_socket.h"

namespace pleat::net {
namespace {

namespace http = boost::beast::http;

constexpr std::size_t kBlockBytes = 64 << 10;
constexpr const char* kPlainText = "text/plain; charset=utf-8";

/// The request breaks HTTP's grammar or a limit.
class BadRequest : public ConnectionLost {
 public:
  explicit BadRequest(const boost::beast::error_code& code)
      : ConnectionLost("the request is not valid HTTP: {}", code.message()),
        status(code == http::error::header_limit ? 431 : 400) {}

  int status;
};

using Parser = http::request_parser<http::buffer_body>;

RequestHead head_of(const Parser& parser) {
  const std::string target(parser.get().target());
  const std::size_t mark = std::min(target.find('?'), target.size());
  RequestHead head{std::string(parser.get().method_string()), target.substr(0, mark),
                   target.substr(std::min(mark + 1, target.size()))};
  for (const auto& field : parser.get()) {
    head.headers[to_lower(std::string(field.name_string()))] = std::string(field.value());
  }
  return head;
}

/// Reads one request. As a Source, yields its body.
class RequestReader : public Source {
 public:
  /// `unread` carries bytes over from one request to the next.
  RequestReader(ServerSocket& socket, std::string& unread, const ServerOptions& options)
      : socket_(socket), unread_(unread), options_(options) {
    parser_.header_limit(options.max_header_bytes);
    // Handlers know the limit of each body.
    parser_.body_limit(std::numeric_limits<std::uint64_t>::max());
  }

  ServerRequest read_header() {
    const MonoTime deadline = mono_now() + options_.header_timeout;
    while (!parser_.is_header_done()) {
      parse_some(deadline);
    }
    ServerRequest request{head_of(parser_), *this, socket_.peer(), !options_.tls_certificate.empty()};
    if (!wants_body()) {
      request.method = "GET";
    }
    must_continue_ = to_lower(request.header("expect")) == "100-continue";
    return request;
  }

  std::size_t read(std::span<char> buffer) override {
    if (std::exchange(must_continue_, false)) {
      socket_.send("HTTP/1.1 100 Continue\r\n\r\n", options_.stall_timeout);
    }
    http::buffer_body::value_type& body = parser_.get().body();
    body.data = buffer.data();
    body.size = buffer.size();
    const MonoTime deadline = mono_now() + options_.stall_timeout;
    while (!parser_.is_done() && body.size == buffer.size()) {
      parse_some(deadline);
    }
    return buffer.size() - body.size;
  }

  bool wants_body() const { return parser_.get().method() != http::verb::head; }
  bool may_keep_alive() const {
    return parser_.is_done() && parser_.get().version() == 11 && parser_.keep_alive();
  }

 private:
  void parse_some(MonoTime deadline) {
    if (unread_.empty() || starved_) {
      // Beast buffers a chunk's header or trailer without a limit of its own.
      if (unread_.size() > options_.max_header_bytes) {
        throw BadRequest(http::error::header_limit);
      }
      std::array<char, kBlockBytes> block;
      unread_.append(block.data(), socket_.receive(block, deadline));
    }
    boost::beast::error_code code;
    unread_.erase(0, parser_.put(boost::asio::const_buffer(unread_.data(), unread_.size()), code));
    starved_ = code == http::error::need_more;
    if (code && !starved_ && code != http::error::need_buffer) {
      throw BadRequest(code);
    }
  }

  ServerSocket& socket_;
  std::string& unread_;
  const ServerOptions& options_;
  Parser parser_;
  bool starved_ = false;
  bool must_continue_ = false;
};

void send_reply(ServerSocket& socket, ServerReply reply, bool with_body, Duration stall_timeout) {
  reply.headers["Content-Length"] = std::to_string(reply.size);
  reply.headers["Date"] = format_time(wall_now(), "%a, %d %b %Y %H:%M:%S GMT");
  // The head goes out with the first block, so that a small reply is one packet.
  std::string unsent = reply_head(reply.status, reply.headers);
  const Block buffer;
  const std::span<char> block = buffer.room();
  for (std::uint64_t left = with_body ? reply.size : 0; left > 0;) {
    const std::size_t count = reply.body->read({block.data(), std::min<std::uint64_t>(left, block.size())});
    if (count == 0) {
      throw Error("a reply ended {} bytes before its stated length", left);
    }
    socket.send(unsent.append(block.data(), count), stall_timeout);
    unsent.clear();
    left -= count;
  }
  socket.send(unsent, stall_timeout);
}

ServerReply answer(const HttpServer::Handler& handler, ServerRequest& request) {
  try {
    return handler(request);
  } catch (const ConnectionLost&) {
    throw;
  } catch (const std::exception& error) {
    log::error("Cannot answer {} {}: {}", request.method, request.path, error.what());
    return {500, kPlainText, "The server failed; its log says why\n"};
  }
}

void converse(ServerSocket& socket, const ServerOptions& options, const HttpServer::Handler& handler) {
  std::string unread;
  for (bool keep_alive = true; keep_alive;) {
    RequestReader reader(socket, unread, options);
    std::optional<ServerReply> reply;
    try {
      ServerRequest request = reader.read_header();
      reply = answer(handler, request);
      keep_alive = reader.may_keep_alive();
    } catch (const BadRequest& error) {
      reply.emplace(error.status, kPlainText, fmt::format("{}\n", error.what()));
      keep_alive = false;
    }
    if (!keep_alive) {
      reply->headers["Connection"] = "close";
    }
    send_reply(socket, *std::move(reply), reader.wants_body(), options.stall_timeout);
    if (!keep_alive) {
      socket.end_output();
    }
  }
}

}  // namespace

std::optional<RequestHead> take_request_head(std::string& bytes, std::uint32_t max_bytes) {
  Parser parser;
  parser.header_limit(max_bytes);
  boost::beast::error_code code;
  const std::size_t used = parser.put(boost::asio::const_buffer(bytes.data(), bytes.size()), code);
  if (code && code != http::error::need_more) {
    throw BadRequest(code);
  }
  if (!parser.is_header_done()) {
    return std::nullopt;
  }
  bytes.erase(0, used);
  return head_of(parser);
}

std::string reply_head(int status, const Headers& headers) {
  std::string head = fmt::format("HTTP/1.1 {} {}\r\n", status,
                                 std::string(http::obsolete_reason(http::int_to_status(status))));
  for (const auto& [name, value] : headers) {
    head += fmt::format("{}: {}\r\n", name, value);
  }
  return head + "\r\n";
}

std::string RequestHead::header(std::string_view name) const {
  const auto found = headers.find(to_lower(name));
  return found == headers.end() ? "" : found->second;
}

/// But for its constructor and destructor, this runs on Asio's thread.
class HttpServer::Listener {
 public:
  Listener(const ServerOptions& options, Handler handler)
      : options_(options),
        handler_(std::move(handler)),
        tls_(options.tls_certificate.empty()
                 ? std::nullopt
                 : std::optional(load_tls(options.tls_certificate, options.tls_key))),
        acceptor_(open_acceptor(context_, options.address, options.port)),
        port_(acceptor_.local_endpoint().port()) {
    accept();
    thread_ = std::thread([this] { context_.run(); });
  }

  ~Listener() {
    asio::post(context_, [this] {
      acceptor_.close();
      for (const Connection& connection : connections_) {
        connection.socket->cut();
      }
    });
    thread_.join();
  }

  int port() const { return port_; }

 private:
  struct Connection {
    std::shared_ptr<ServerSocket> socket;
    std::jthread thread;
  };

  void accept() {
    if (!acceptor_.is_open() || connections_.size() >= options_.max_connections ||
        std::exchange(accepting_, true)) {
      return;
    }
    acceptor_.async_accept([this](ErrorCode code, Tcp::socket socket) {
      if (!acceptor_.is_open()) {
        return;
      }
      const auto go_on = [this](ErrorCode /*cancelled*/) {
        accepting_ = false;
        accept();
      };
      if (!code && start(std::move(socket))) {
        go_on({});
      } else {
        // Out of descriptors or threads: let some connections end.
        pause_.expires_after(Duration(100));
        pause_.async_wait(go_on);
      }
    });
  }

  bool start(Tcp::socket socket) {
    const auto place = connections_.emplace(connections_.end());
    try {
      place->socket = std::make_shared<ServerSocket>(std::move(socket), tls_ ? &*tls_ : nullptr);
      place->thread = std::jthread([this, place, running = asio::make_work_guard(context_)] {
        serve(*place->socket);
        asio::post(context_, [this, place] {
          connections_.erase(place);
          accept();
        });
      });
    } catch (const std::runtime_error&) {
      connections_.erase(place);
      return false;
    }
    return true;
  }

  /// On the connection's own thread.
  void serve(ServerSocket& socket) const {
    try {
      converse(socket, options_, handler_);
    } catch (const ConnectionLost& error) {
      log::debug("A connection ended: {}", error.what());
    } catch (const std::exception& error) {
      log::error("A reply was cut short: {}", error.what());
    }
  }

  ServerOptions options_;
  Handler handler_;
  std::optional<asio::ssl::context> tls_;
  asio::io_context context_{1};
  Tcp::acceptor acceptor_;
  int port_;
  asio::steady_timer pause_{context_};
  bool accepting_ = false;
  std::list<Connection> connections_;
  std::thread thread_;
};

HttpServer::HttpServer(const ServerOptions& options, Handler handler)
    : listener_(std::make_unique<Listener>(options, std::move(handler))) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const {
  return listener_->port();
}

}  // namespace pleat::net
