#include "server_socket.h"

#include <algorithm>

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "pleat/base/error.h"

namespace pleat::net {
namespace {

std::string tls_cause() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "it is damaged";
}

}  // namespace

TlsContext load_tls(const fs::path& certificate, const fs::path& key) {
  for (const fs::path& file : {certificate, key}) {
    const InputFile readable(file);
  }
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                      SSL_MODE_RELEASE_BUFFERS);
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate.c_str()) != 1) {
    throw Error("cannot use {} as the TLS certificate: {}", certificate.string(), tls_cause());
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    throw Error("cannot use {} as the TLS key: {}", key.string(), tls_cause());
  }
  return context;
}

ServerSocket::ServerSocket(OsHandle socket, TlsContext tls)
    : socket_(std::move(socket)), tls_(std::move(tls)) {
  fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  fcntl(socket_.get(), F_SETFD, FD_CLOEXEC);
}

SSL* ServerSocket::session() {
  if (!session_) {
    session_.reset(SSL_new(tls_.get()), SSL_free);
    if (!session_ || SSL_set_fd(session_.get(), socket_.get()) != 1) {
      throw Error("cannot begin a TLS session: {}", tls_cause());
    }
    SSL_set_accept_state(session_.get());
  }
  // SSL_get_error() reads this thread's queue, which another connection may have filled.
  ERR_clear_error();
  return session_.get();
}

std::size_t ServerSocket::tls_outcome(int count) {
  const int code = SSL_get_error(session_.get(), count);
  ERR_clear_error();
  wants_to_write_ = code == SSL_ERROR_WANT_WRITE;
  closed_ = count <= 0 && !wants_to_write_ && code != SSL_ERROR_WANT_READ;
  return std::max(count, 0);
}

std::size_t ServerSocket::plain_outcome(long count, bool sending) {
  wants_to_write_ = sending;
  closed_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
  return std::max(count, 0L);
}

std::size_t ServerSocket::receive(std::span<char> buffer) {
  return tls_ ? tls_outcome(SSL_read(session(), buffer.data(), static_cast<int>(buffer.size())))
              : plain_outcome(recv(socket_.get(), buffer.data(), buffer.size(), 0), false);
}

std::size_t ServerSocket::send(std::string_view bytes) {
  return tls_ ? tls_outcome(SSL_write(session(), bytes.data(), static_cast<int>(bytes.size())))
              : plain_outcome(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), true);
}

void ServerSocket::end_output() {
  if (tls_) {
    // Every reply states its length, so nothing is lost if TLS's goodbye finds no room.
    SSL_shutdown(session());
    ERR_clear_error();
    session_.reset();
    tls_.reset();
  }
  shutdown(socket_.get(), SHUT_WR);
}

}  // namespace pleat::net
