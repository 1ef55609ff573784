// A connection, with or without TLS, whose calls never wait.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include <openssl/types.h>

#include "pleat/base/files.h"

namespace pleat::net {

using TlsContext = std::shared_ptr<SSL_CTX>;

TlsContext load_tls(const fs::path& certificate, const fs::path& key);

/// For one thread at a time.
class ServerSocket {
 public:
  /// `tls` may be null.
  ServerSocket(OsHandle socket, TlsContext tls);

  /// These return how many bytes they moved. After 0, see is_closed() and wants_to_write().
  std::size_t receive(std::span<char> buffer);
  std::size_t send(std::string_view bytes);
  /// From now on, receive() yields whatever arrives, without decrypting it.
  void end_output();

  /// The latest call failed for good.
  bool is_closed() const { return closed_; }
  /// What the latest call would have waited for. With TLS, receiving may need this.
  bool wants_to_write() const { return wants_to_write_; }
  const OsHandle& handle() const { return socket_; }

 private:
  SSL* session();
  std::size_t tls_outcome(int count);
  std::size_t plain_outcome(long count, bool sending);

  OsHandle socket_;
  TlsContext tls_;
  /// Made when the first bytes come, so that an idle connection has none.
  std::shared_ptr<SSL> session_;
  bool closed_ = false;
  bool wants_to_write_ = false;
};

}  // namespace pleat::net
