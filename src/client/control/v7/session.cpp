#include "pleat/client/control/session.h"

#include <algorithm>
#include <array>
#include <utility>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/control/pyon.h"

#include "shell.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;

/// How often a followed log and awaited units are looked at.
constexpr Duration kPollPeriod = 250ms;
constexpr std::size_t kMaxWaitingBytes = 16 << 10;

/// A web page can make a browser send a request here, with commands as the lines of its body. The method is
/// enough, since the end of a long first line is never seen. A TLS greeting can carry lines too.
bool is_web_request(std::string_view line) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"GET ", "POST ", "PUT ", "HEAD ", "OPTIONS ", "DELETE ", "PATCH ", "CONNECT ", "Host:", "\x16\x03"});
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return line.starts_with(start); }) ||
         line.ends_with(" HTTP/1.1") || line.ends_with(" HTTP/1.0") || line.ends_with(" HTTP/2.0");
}

/// Some programs send a password as it is, and some in quotes with nothing escaped. One that was set through
/// this socket was also expanded.
std::vector<std::string> readings_of(std::string_view written) {
  std::vector<std::string> readings{std::string(written)};
  if (written.size() >= 2 && (written.front() == '"' || written.front() == '\'')) {
    readings.emplace_back(written.substr(1, written.size() - 2));
  }
  try {
    readings.push_back(expand_word(join(split_words(written), " "), Escapes::kValue,
                                   [](std::string_view /*line*/) { return std::string(); }));
  } catch (const Error&) {
    return readings;
  }
  return readings;
}

}  // namespace

Session::Session(Surroundings& surroundings, std::optional<Peer> peer)
    : surroundings_(surroundings),
      peer_(std::move(peer)),
      shell_(std::make_unique<Shell>(surroundings)),
      splitter_(kMaxCommandBytes + 1, [this](std::string_view line) { take_line(line); }) {
  closed_ = !refresh_rights();
}

Session::~Session() {
  if (shell_->shows_screensaver) {
    surroundings_.show_screensaver(false);
  }
}

void Session::receive(std::string_view bytes) {
  // Some telnet programs end a line with CR and NUL.
  std::string text(bytes);
  std::erase(text, '\0');
  splitter_.write(text);
}

bool Session::wants_input() const {
  return waiting_bytes_ < kMaxWaitingBytes;
}

Rights Session::rights() const {
  return shell_->rights;
}

void Session::take_line(std::string_view line) {
  if (!closed_ && is_web_request(line)) {
    closed_ = true;
    surroundings_.warn(
        fmt::format("Command server dropped a web request from {}. Use the dashboard's port for a browser",
                    peer_ ? peer_->address : "control.sock"));
  }
  // A line that was cut keeps its length, so that it is refused.
  line = line.size() > kMaxCommandBytes ? line : trim(line);
  if (!closed_ && !line.empty()) {
    waiting_bytes_ += lines_.emplace_back(line).size() + sizeof(std::string);
  }
}

/// Returns false if the options no longer allow what the peer has been doing.
bool Session::refresh_rights() {
  Gate& gate = surroundings_.gate;
  Rights rights = peer_ ? gate.rights_of(*peer_) : Rights::kOwner;
  if (rights != Rights::kNone && grant_.password_generation == gate.password_generation()) {
    rights = std::max(rights, grant_.rights);
  }
  const Rights before = std::exchange(shell_->rights, rights);
  // A monitor goes on watching when its user leaves the screen.
  return rights >= std::clamp(before == Rights::kConsole ? Rights::kWatcher : before, Rights::kStranger,
                              Rights::kOperator);
}

/// Nothing if it is too soon to look.
std::optional<std::string> Session::authenticate(std::string_view written, MonoTime now) {
  Gate& gate = surroundings_.gate;
  if (!peer_ || !gate.has_password()) {
    return "OK\n";
  }
  const PasswordVerdict verdict = gate.try_password(peer_->address, readings_of(written), now);
  if (verdict.retry_at) {
    next_password_ = *verdict.retry_at;
    return std::nullopt;
  }
  if (!verdict.accepted) {
    surroundings_.warn(fmt::format(
        "Command server got a wrong password from {}. Correct it in that program, or narrow allow",
        peer_->address));
    return error_message("FAILED");
  }
  grant_ = {Rights::kAuthenticated, gate.password_generation()};
  return "OK\n";
}

std::string Session::answer_next_line(MonoTime now) {
  const std::string& line = lines_.front();
  const int generation = surroundings_.gate.password_generation();
  const bool is_auth = line.starts_with("auth ") || line.starts_with("auth\t");
  const std::optional<std::string> output =
      is_auth ? authenticate(trim(std::string_view(line).substr(4)), now) : shell_->run_line(line);
  if (!output) {
    return "";
  }
  waiting_bytes_ -= line.size() + sizeof(std::string);
  lines_.pop_front();
  // Whoever sets the password is not locked out by it.
  if (generation != surroundings_.gate.password_generation()) {
    grant_ = {shell_->rights, surroundings_.gate.password_generation()};
  }
  if (shell_->quitting) {
    closed_ = true;
    return "\n" + *output;
  }
  const bool streams = !shell_->trajectories.empty();
  reply_end_ = fmt::format("{}{}{}", streams ? "" : "\n", *output, kPrompt);
  return streams ? "\n" : "";
}

Session::Turn Session::work(MonoTime now) {
  shell_->now = now;
  if (closed_ || !refresh_rights()) {
    closed_ = true;
    return {.close = true};
  }
  if (!shell_->trajectories.empty()) {
    const std::optional<std::string> message = shell_->trajectories.front()->next();
    if (!message) {
      shell_->trajectories.pop_front();
    }
    return {message ? (reply_end_.empty() ? "\n" : "") + *message : "", now};
  }
  std::string output;
  const bool answers = reply_end_.empty() && !lines_.empty() && now >= next_password_;
  if (answers) {
    output = answer_next_line(now);
  }
  if (!reply_end_.empty() && shell_->trajectories.empty() && !shell_->is_waiting()) {
    output += std::exchange(reply_end_, {});
  }
  if (answers || !output.empty()) {
    return {output, now};
  }
  std::optional<std::string> push = shell_->run_due_update();
  if (!push && shell_->log) {
    push = shell_->log->next(surroundings_.log_file);
  }
  if (push) {
    return {push->empty() ? "" : "\n" + *push, now};
  }
  closed_ = input_ended_ && lines_.empty() && reply_end_.empty();
  return {.next = next_time(now), .close = closed_};
}

std::optional<MonoTime> Session::next_time(MonoTime now) const {
  MonoTime next = shell_->log || !shell_->awaited_units.empty() ? now + kPollPeriod : MonoTime::max();
  for (const MonoTime time : {next_password_, shell_->sleep_until}) {
    next = time > now ? std::min(next, time) : next;
  }
  for (const auto& [id, update] : shell_->updates) {
    next = std::min(next, update.due);
  }
  return next == MonoTime::max() ? std::nullopt : std::optional(next);
}

}  // namespace pleat::control
