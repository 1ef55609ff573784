#include "server_socket.h"

#include <array>
#include <future>

#include <boost/asio/post.hpp>

namespace pleat::net {
namespace {

constexpr std::chrono::seconds kLinger{2};

}  // namespace

asio::ssl::context load_tls(const fs::path& certificate, const fs::path& key) {
  for (const fs::path& file : {certificate, key}) {
    const InputFile readable(file);
  }
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  ErrorCode code;
  if (context.use_certificate_chain_file(certificate, code)) {
    throw Error("cannot use {} as the TLS certificate: {}", certificate.string(), code.message());
  }
  if (context.use_private_key_file(key, asio::ssl::context::pem, code) ||
      SSL_CTX_check_private_key(context.native_handle()) != 1) {
    throw Error("cannot use {} as the TLS key: {}", key.string(),
                code ? code.message() : "it is not the certificate's");
  }
  return context;
}

ServerSocket::ServerSocket(Tcp::socket socket, asio::ssl::context* tls)
    : socket_(std::move(socket)),
      timer_(socket_.get_executor()),
      needs_handshake_(tls != nullptr),
      peer_(remote_address(socket_.native_handle())) {
  if (tls != nullptr) {
    tls_.emplace(socket_, *tls);
  }
}

std::size_t ServerSocket::wait(MonoTime deadline, const std::function<void(const Done&)>& start) {
  const auto outcome = std::make_shared<std::promise<std::pair<ErrorCode, std::size_t>>>();
  auto future = outcome->get_future();
  asio::post(timer_.get_executor(), [this, deadline, start, outcome] {
    timer_.expires_at(deadline);
    timer_.async_wait([weak = weak_from_this()](ErrorCode /*cancelled*/) {
      if (const auto self = weak.lock(); self && self->timer_.expiry() <= std::chrono::steady_clock::now()) {
        self->cut();
      }
    });
    start([this, outcome](ErrorCode code, std::size_t count) {
      timer_.expires_at(asio::steady_timer::time_point::max());
      outcome->set_value({code, count});
    });
  });
  const auto [code, count] = future.get();
  if (code) {
    throw ConnectionLost("the connection {}", mono_now() >= deadline ? "timed out" : "was closed");
  }
  return count;
}

std::size_t ServerSocket::receive(std::span<char> buffer, MonoTime deadline) {
  // A peer that always has bytes ready would never let the timer run out.
  if (mono_now() >= deadline) {
    throw ConnectionLost("the connection timed out");
  }
  if (std::exchange(needs_handshake_, false)) {
    wait(deadline, [&](const Done& done) {
      tls_->async_handshake(asio::ssl::stream_base::server, [done](ErrorCode code) { done(code, 0); });
    });
  }
  const asio::mutable_buffer room(buffer.data(), buffer.size());
  return wait(deadline, [&](const Done& done) {
    tls_ ? tls_->async_read_some(room, done) : socket_.async_read_some(room, done);
  });
}

void ServerSocket::send(std::string_view bytes, Duration stall_timeout) {
  while (!bytes.empty()) {
    const asio::const_buffer rest(bytes.data(), bytes.size());
    bytes.remove_prefix(wait(mono_now() + stall_timeout, [&](const Done& done) {
      tls_ ? tls_->async_write_some(rest, done) : socket_.async_write_some(rest, done);
    }));
  }
}

void ServerSocket::end_output() {
  const MonoTime deadline = mono_now() + kLinger;
  wait(deadline, [this](const Done& done) {
    const auto end = [this, done](ErrorCode code) {
      done(socket_.shutdown(Tcp::socket::shutdown_send, code), 0);
    };
    if (tls_) {
      // So that TLS says goodbye without waiting for the peer's.
      SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
      tls_->async_shutdown(end);
    } else {
      end({});
    }
  });
  std::array<char, 16 << 10> ignored{};
  while (mono_now() < deadline) {
    wait(deadline, [&](const Done& done) { socket_.async_read_some(asio::buffer(ignored), done); });
  }
}

void ServerSocket::cut() {
  ErrorCode ignored;
  std::ignore = socket_.close(ignored);
}

}  // namespace pleat::net
