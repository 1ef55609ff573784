// One HTTP request and its reply, or one WebSocket.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pleat/client/web/server.h"
#include "pleat/system/net/websocket.h"

namespace pleat::web {

class Connection {
 public:
  /// `on_end` may destroy it.
  Connection(Service& service, OsHandle socket, std::function<void()> on_end);

  bool has_session() const { return session_ != nullptr; }
  bool may_command() const { return has_session() && rights_ >= control::Rights::kOperator; }
  /// Whether it has taken too long, or the options no longer allow it, which a dashboard is then told.
  bool has_lapsed(MonoTime now);
  /// Returns whether more is waiting to be sent.
  bool update(const engine::Status& status, MonoTime now);

 private:
  void receive(std::string_view bytes);
  void answer();
  /// Sets `rights_`, trying the password in the request if there is one.
  std::optional<Refusal> admit();
  control::PasswordVerdict try_password(std::string_view password);
  void require_password(std::string_view password);
  bool is_still_allowed();
  void say_if_shut_out();
  std::optional<std::string> lockout_under(const config::Settings& settings) const;

  void reply(int status, net::Headers headers, std::string_view body);
  void reply_text(int status, const std::string& text, net::Headers headers = {});
  void reply_with_page();

  void upgrade();
  void start_session();
  void take(const std::string& message);
  void end();

  Service& service_;
  control::Peer peer_;
  std::string unread_;
  std::optional<net::RequestHead> request_;
  control::Rights rights_ = control::Rights::kNone;
  int password_generation_ = 0;
  /// Present once it is a WebSocket.
  std::optional<net::WebSocket> websocket_;
  std::unique_ptr<Session> session_;
  bool is_ending_ = false;
  /// Holds whenever there is no session.
  MonoTime deadline_;
  io::Stream stream_;
};

}  // namespace pleat::web
