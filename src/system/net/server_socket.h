// The listening socket and its connections, with or without TLS. Every wait has a time limit.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "pleat/system/net/http_server.h"
#include "pleat/system/net/listening.h"

struct ssl_st;
struct ssl_ctx_st;

namespace pleat::net {

using TlsContext = std::shared_ptr<ssl_ctx_st>;
TlsContext load_tls(const fs::path& certificate, const fs::path& key);

/// Failures throw ConnectionLost.
class ServerSocket {
 public:
  /// `socket` does not block. Once `stop_fd` is readable, calls soon fail. `tls` may be null.
  ServerSocket(OsHandle socket, const TlsContext& tls, int stop_fd);

  std::string peer() const { return peer_of(socket_); }
  /// At least one byte.
  std::size_t receive(std::span<char> buffer, MonoTime deadline);
  void send(std::string_view bytes, Duration stall_timeout);
  void end_output();
  /// Reads on for a moment: closing with unread input would reset the connection, and the peer might never
  /// see the reply.
  void drain();

 private:
  void wait_for(short events, MonoTime deadline);
  /// What to wait for after a call that moved nothing.
  short events_after(long result, short plain_events) const;

  OsHandle socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  int stop_fd_;
  unsigned calls_ = 0;
};

}  // namespace pleat::net
