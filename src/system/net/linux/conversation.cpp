#include "conversation.h"

#include <algorithm>
#include <array>
#include <limits>

#include "pleat/base/log.h"
#include "pleat/base/text.h"

namespace pleat::net {
namespace {

constexpr const char* kPlainText = "text/plain; charset=utf-8";
/// After this many blocks, a fast transfer lets others have the thread.
constexpr int kStepsInTurn = 128;
/// Closing with unread input would reset the connection, and the peer might never see the reply.
constexpr std::chrono::seconds kLinger{2};

// A peer that sends a few bytes at a time is read at growing intervals. The kernel gathers its bytes
// meanwhile.
constexpr std::uint64_t kTrickleBytesPerSecond = 2000;
constexpr int kFreeSlowReads = 3;
constexpr Duration kShortestRest{250};
constexpr int kMostDoublings = 5;

using Buffer = std::array<char, Block::kBytes>;

template <typename Result, typename Call>
Result or_server_error(const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    log::error("Cannot answer a request: {}", error.what());
    return ServerReply(500, kPlainText, "The server failed; its log says why\n");
  }
}

}  // namespace

Conversation::Conversation(ServerSocket socket, std::string peer,
                           std::shared_ptr<const ServerOptions> options, const HttpServer::Handler& handler)
    : socket_(std::move(socket)), peer_(std::move(peer)), options_(std::move(options)), handler_(handler) {
  await_request();
}

Wait Conversation::advance() noexcept {
  try {
    for (int steps = 0; steps < kStepsInTurn; ++steps) {
      if (!step()) {
        if (socket_.is_closed() || mono_now() >= deadline_) {
          abandon();
          return {};
        }
        return next_wait();
      }
    }
    return {Wait::For::kTime, mono_now()};
  } catch (const std::exception& error) {
    log::error("A reply to {} was cut short: {}", peer_, error.what());
    abandon();
    return {};
  }
}

void Conversation::abandon() noexcept {
  reply_body_.reset();
  try {
    if (const std::optional<BodyReceiver> receiver = std::exchange(receiver_, std::nullopt)) {
      receiver->cut_short();
    }
  } catch (const std::exception& error) {
    log::error("Cannot keep what {} had sent: {}", peer_, error.what());
  }
}

Wait Conversation::next_wait() {
  unread_.shrink_to_fit();
  unsent_.shrink_to_fit();
  const MonoTime now = mono_now();
  const std::uint64_t moved = bytes_moved_ - std::exchange(moved_at_last_wait_, bytes_moved_);
  const auto elapsed_ms = static_cast<std::uint64_t>((now - std::exchange(last_wait_, now)).count());
  if (socket_.wants_to_write()) {
    return {Wait::For::kOutput, deadline_};
  }
  if (moved > 0) {
    slow_reads_ = 1000 * moved < kTrickleBytesPerSecond * elapsed_ms ? slow_reads_ + 1 : 0;
  }
  if (moved > 0 && slow_reads_ > kFreeSlowReads) {
    const Duration rest = kShortestRest * (1 << std::min(slow_reads_ - kFreeSlowReads, kMostDoublings));
    return {Wait::For::kTime, std::min(now + rest, deadline_)};
  }
  return {Wait::For::kInput, deadline_};
}

bool Conversation::step() {
  if (!unsent_.empty()) {
    return send();
  }
  try {
    switch (stage_) {
      case Stage::kHead:
        return read_head();
      case Stage::kBody:
        return read_body();
      case Stage::kReply:
        return continue_reply();
      case Stage::kLinger:
        break;
    }
    return linger();
  } catch (const BadRequest& error) {
    abandon();
    begin_reply({error.status, kPlainText, fmt::format("{}\n", error.what())});
    return true;
  }
}

bool Conversation::receive() {
  Buffer block;
  std::size_t size = 0;
  // TLS yields one record at a time, however small.
  for (std::size_t count = 1; count > 0 && size < block.size(); size += count) {
    count = socket_.receive(std::span(block).subspan(size));
  }
  unread_.append(block.data(), size);
  bytes_moved_ += size;
  return size > 0;
}

bool Conversation::send() {
  const std::size_t count = socket_.send(unsent_);
  if (count > 0) {
    unsent_.erase(0, count);
    bytes_moved_ += count;
    deadline_ = mono_now() + options_->stall_timeout;
  }
  return count > 0;
}

bool Conversation::has_input() {
  // Beast buffers a chunk's header or trailer without a limit of its own.
  if (starved_ && unread_.size() > options_->max_header_bytes) {
    throw BadRequest(http::error::header_limit);
  }
  return (!unread_.empty() && !starved_) || receive();
}

void Conversation::parse() {
  boost::beast::error_code code;
  unread_.erase(0, parser_->put(boost::asio::const_buffer(unread_.data(), unread_.size()), code));
  starved_ = code == http::error::need_more;
  if (code && !starved_ && code != http::error::need_buffer) {
    throw BadRequest(code);
  }
}

void Conversation::await_request() {
  stage_ = Stage::kHead;
  deadline_ = mono_now() + options_->header_timeout;
  parser_.emplace();
  parser_->header_limit(options_->max_header_bytes);
  // Handlers know the limit of each body.
  parser_->body_limit(std::numeric_limits<std::uint64_t>::max());
}

bool Conversation::read_head() {
  if (!has_input()) {
    return false;
  }
  parse();
  if (parser_->is_header_done()) {
    begin_request();
  }
  return true;
}

void Conversation::begin_request() {
  ServerRequest request{head_of(*parser_), peer_, !options_->tls_certificate.empty()};
  if (request.method == "HEAD") {
    request.method = "GET";
  }
  slow_reads_ = 0;
  auto answer = or_server_error<Answer>([&] { return handler_(request); });
  if (auto* reply = std::get_if<ServerReply>(&answer)) {
    begin_reply(std::move(*reply));
    return;
  }
  receiver_ = std::get<BodyReceiver>(std::move(answer));
  stage_ = Stage::kBody;
  deadline_ = mono_now() + options_->stall_timeout;
  parser_->eager(true);
  if (to_lower(request.header("expect")) == "100-continue") {
    unsent_ = "HTTP/1.1 100 Continue\r\n\r\n";
  }
}

bool Conversation::read_body() {
  if (parser_->is_done()) {
    begin_reply(or_server_error<ServerReply>(receiver_->finish));
    return true;
  }
  if (!has_input()) {
    return false;
  }
  Buffer block;
  http::buffer_body::value_type& body = parser_->get().body();
  body.data = block.data();
  body.size = block.size();
  parse();
  if (const std::string_view bytes(block.data(), block.size() - body.size); !bytes.empty()) {
    auto early = or_server_error<std::optional<ServerReply>>([&] { return receiver_->take(bytes); });
    deadline_ = mono_now() + options_->stall_timeout;
    if (early) {
      begin_reply(*std::move(early));
    }
  }
  return true;
}

void Conversation::begin_reply(ServerReply reply) {
  receiver_.reset();
  stage_ = Stage::kReply;
  deadline_ = mono_now() + options_->stall_timeout;
  keep_alive_ = parser_->is_done() && parser_->get().version() == 11 && parser_->keep_alive();
  if (!keep_alive_) {
    reply.headers["Connection"] = "close";
  }
  reply.headers["Content-Length"] = std::to_string(reply.size);
  reply.headers["Date"] = format_time(wall_now(), "%a, %d %b %Y %H:%M:%S GMT");
  unsent_ = reply_head(reply.status, reply.headers);
  reply_left_ = parser_->get().method() == http::verb::head ? 0 : reply.size;
  reply_body_ = std::move(reply.body);
  if (reply_left_ > 0) {
    // The head goes out with the first block, so that a small reply is one packet.
    continue_reply();
  }
}

bool Conversation::continue_reply() {
  if (reply_left_ > 0) {
    Buffer block;
    const std::size_t count =
        reply_body_->read({block.data(), std::min<std::uint64_t>(reply_left_, block.size())});
    if (count == 0) {
      throw Error("it ended {} bytes before its stated length", reply_left_);
    }
    unsent_.append(block.data(), count);
    reply_left_ -= count;
    return true;
  }
  reply_body_.reset();
  if (keep_alive_) {
    await_request();
  } else {
    socket_.end_output();
    stage_ = Stage::kLinger;
    deadline_ = mono_now() + kLinger;
  }
  return true;
}

bool Conversation::linger() {
  const bool more = mono_now() < deadline_ && receive();
  unread_.clear();
  return more;
}

}  // namespace pleat::net
