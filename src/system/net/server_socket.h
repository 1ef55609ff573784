// A connection, with or without TLS, for a thread that blocks. Asio's thread does the work, and every wait
// has a time limit.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>

#include "pleat/system/net/http_server.h"

namespace pleat::net {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;

/// As listen_on().
Tcp::acceptor open_acceptor(asio::io_context& context, const std::string& address, int port);
/// As peer_of().
std::string remote_address(int socket);
asio::ssl::context load_tls(const fs::path& certificate, const fs::path& key);

/// Failures throw ConnectionLost. It is made, cut and destroyed on Asio's thread.
class ServerSocket : public std::enable_shared_from_this<ServerSocket> {
 public:
  /// `tls` may be null.
  ServerSocket(Tcp::socket socket, asio::ssl::context* tls);

  const std::string& peer() const { return peer_; }
  /// At least one byte.
  std::size_t receive(std::span<char> buffer, MonoTime deadline);
  void send(std::string_view bytes, Duration stall_timeout);
  /// It reads on for a moment: closing with unread input would reset the connection, and the
  /// peer might never see the reply.
  void end_output();
  /// Makes this wait, and every later one, fail.
  void cut();

 private:
  using Done = std::function<void(ErrorCode, std::size_t)>;

  /// Calls `start` on Asio's thread, and returns the count that it reports.
  std::size_t wait(MonoTime deadline, const std::function<void(const Done&)>& start);

  Tcp::socket socket_;
  asio::steady_timer timer_;
  std::optional<asio::ssl::stream<Tcp::socket&>> tls_;
  bool needs_handshake_;
  std::string peer_;
};

}  // namespace pleat::net
