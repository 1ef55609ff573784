#include "log_reader.h"

#include <utility>

#include "pleat/client/control/pyon.h"

namespace pleat {
namespace {

constexpr std::size_t kMaxLogLineBytes = 16 << 10;
constexpr std::size_t kMaxMessageBytes = 1 << 20;

}  // namespace

LogReader::LogReader(const control::DaemonAddress& address, std::string_view how,
                     std::function<void(std::string_view)> on_line)
    : address_(address), connection_(address, Duration()), lines_(kMaxLogLineBytes, std::move(on_line)) {
  connection_.send(fmt::format("log-updates {}", how));
}

bool LogReader::read() {
  const std::string more = connection_.read_some();
  unread_ += more;
  if (unread_.starts_with("\nERROR: ") || unread_.starts_with("\nPyON 1 error")) {
    control::check_output(address_, unread_.substr(1, unread_.rfind('\n')));
  }
  for (std::size_t end = 0; (end = unread_.find(control::kPyonEnd)) != std::string::npos;) {
    const std::string message = unread_.substr(0, end + control::kPyonEnd.size());
    unread_.erase(0, message.size());
    lines_.write(control::read_pyon_text(message).value_or(control::PyonText{}).text);
    past_backlog_ = past_backlog_ || message.size() < control::kLogPieceBytes;
  }
  if (unread_.size() > kMaxMessageBytes) {
    throw Error("the log arrives in a form that pleatctl does not know. Check the host and port");
  }
  return !more.empty();
}

}  // namespace pleat
