#include "server_socket.h"

#include <algorithm>
#include <array>

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

namespace pleat::net {
namespace {

constexpr std::chrono::seconds kLinger{2};
constexpr unsigned kCallsBetweenLooks = 8;
constexpr std::size_t kLargestSend = 1 << 20;

void set_option(const OsHandle& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

[[noreturn]] void throw_tls_error(std::string_view what, const fs::path& file) {
  const unsigned long code = ERR_peek_error();
  const char* reason = ERR_reason_error_string(code);
  ERR_clear_error();
  throw Error("cannot use {} as the TLS {}: {}", file.string(), what,
              reason != nullptr ? reason : "unreadable");
}

}  // namespace

OsHandle listen_on(const std::string& address, int port) {
  if (address.empty()) {
    const bool has_ipv6 = static_cast<bool>(OsHandle(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    return listen_on(has_ipv6 ? "::" : "0.0.0.0", port);
  }
  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw Error("cannot listen on '{}': {}", address, gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  OsHandle listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (found->ai_family == AF_INET6) {
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  }
  if (!listener || bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on port {} of {}", port, address);
  }
  return listener;
}

int port_of(const OsHandle& socket) {
  // The port stands at the same place in an IPv4 address.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw_errno("cannot read the listening port");
  }
  return ntohs(address.sin6_port);
}

std::string peer_of(const OsHandle& socket) {
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  auto* any = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> text{};
  if (getpeername(socket.get(), any, &size) != 0 ||
      getnameinfo(any, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return "";
  }
  constexpr std::string_view kMapped = "::ffff:";
  const std::string peer = text.data();
  return peer.starts_with(kMapped) && peer.find('.') != std::string::npos ? peer.substr(kMapped.size())
                                                                          : peer;
}

TlsContext load_tls(const fs::path& certificate, const fs::path& key) {
  for (const fs::path& file : {certificate, key}) {
    const InputFile readable(file);
  }
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context || SSL_CTX_use_certificate_chain_file(context.get(), certificate.c_str()) != 1) {
    throw_tls_error("certificate", certificate);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    throw_tls_error("key", key);
  }
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  return context;
}

ServerSocket::ServerSocket(OsHandle socket, const TlsContext& tls, int stop_fd)
    : socket_(std::move(socket)), tls_(tls ? SSL_new(tls.get()) : nullptr, SSL_free), stop_fd_(stop_fd) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  if (tls) {
    if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1) {
      throw ConnectionLost("cannot start TLS");
    }
    SSL_set_accept_state(tls_.get());
  }
}

void ServerSocket::wait_for(short events, MonoTime deadline) {
  std::array<pollfd, 2> watched{{{socket_.get(), events, 0}, {stop_fd_, POLLIN, 0}}};
  const Duration left = deadline - mono_now();
  if (left <= Duration::zero()) {
    throw ConnectionLost("the connection timed out");
  }
  // A transfer that never has to wait must still notice the stop.
  if (events == 0 && ++calls_ % kCallsBetweenLooks != 0) {
    return;
  }
  poll(watched.data(), watched.size(), events == 0 ? 0 : static_cast<int>(left.count()));
  if (watched[1].revents != 0) {
    throw ConnectionLost("the server is stopping");
  }
}

short ServerSocket::events_after(long result, short plain_events) const {
  if (tls_) {
    const int code = SSL_get_error(tls_.get(), static_cast<int>(result));
    ERR_clear_error();
    if (code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE) {
      return code == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    }
  } else if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
    return plain_events;
  }
  throw ConnectionLost("the connection was closed");
}

std::size_t ServerSocket::receive(std::span<char> buffer, MonoTime deadline) {
  for (short events = 0;;) {
    wait_for(events, deadline);
    ERR_clear_error();
    const long count = tls_ ? SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()))
                            : recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count > 0) {
      return count;
    }
    events = events_after(count, POLLIN);
  }
}

void ServerSocket::send(std::string_view bytes, Duration stall_timeout) {
  MonoTime deadline = mono_now() + stall_timeout;
  for (short events = 0; !bytes.empty();) {
    wait_for(events, deadline);
    ERR_clear_error();
    const std::string_view part = bytes.substr(0, kLargestSend);
    const long count = tls_ ? SSL_write(tls_.get(), part.data(), static_cast<int>(part.size()))
                            : ::send(socket_.get(), part.data(), part.size(), MSG_NOSIGNAL);
    if (count > 0) {
      bytes.remove_prefix(count);
      deadline = mono_now() + stall_timeout;
      events = 0;
    } else {
      events = events_after(count, POLLOUT);
    }
  }
}

void ServerSocket::end_output() {
  if (tls_) {
    SSL_shutdown(tls_.get());
    tls_.reset();
  }
  shutdown(socket_.get(), SHUT_WR);
}

void ServerSocket::drain() {
  const MonoTime deadline = mono_now() + kLinger;
  std::array<char, 16 << 10> ignored{};
  try {
    for (;;) {
      receive(ignored, deadline);
    }
  } catch (const ConnectionLost&) {
    socket_ = OsHandle();
  }
}

}  // namespace pleat::net
