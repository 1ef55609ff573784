// The requests and replies of one connection. It goes as far as it can without waiting for the peer, and then
// says what it waits for.
#pragma once

#include "pleat/system/net/http_server.h"

#include "request_parser.h"
#include "server_socket.h"

namespace pleat::net {

struct Wait {
  enum class For { kInput, kOutput, kTime, kNothingMore };

  For what = For::kNothingMore;
  /// Call advance() then at the latest.
  MonoTime until;
};

/// For one thread at a time.
class Conversation {
 public:
  Conversation(ServerSocket socket, std::string peer, std::shared_ptr<const ServerOptions> options,
               const HttpServer::Handler& handler);

  /// Calls the handlers, so it may block.
  Wait advance() noexcept;
  /// Ends the request that is under way. It may block too.
  void abandon() noexcept;

  const OsHandle& socket() const { return socket_.handle(); }
  std::uint64_t bytes_moved() const { return bytes_moved_; }

 private:
  enum class Stage { kHead, kBody, kReply, kLinger };

  /// These return false if they must wait.
  bool step();
  bool receive();
  bool send();
  bool read_head();
  bool read_body();
  bool continue_reply();
  bool linger();

  bool has_input();
  void parse();
  void await_request();
  void begin_request();
  void begin_reply(ServerReply reply);
  Wait next_wait();

  ServerSocket socket_;
  std::string peer_;
  std::shared_ptr<const ServerOptions> options_;
  const HttpServer::Handler& handler_;

  Stage stage_ = Stage::kHead;
  MonoTime deadline_;
  std::optional<Parser> parser_;
  std::string unread_;
  /// The parser can do nothing with `unread_` as it is.
  bool starved_ = false;
  std::optional<BodyReceiver> receiver_;

  std::string unsent_;
  std::unique_ptr<Source> reply_body_;
  std::uint64_t reply_left_ = 0;
  bool keep_alive_ = false;

  std::uint64_t bytes_moved_ = 0;
  std::uint64_t moved_at_last_wait_ = 0;
  MonoTime last_wait_ = mono_now();
  /// How many times in a row it has woken for only a few bytes.
  int slow_reads_ = 0;
};

}  // namespace pleat::net
