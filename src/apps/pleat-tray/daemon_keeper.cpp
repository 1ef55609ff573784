#include "daemon_keeper.h"

#include "pleat/base/text.h"
#include "pleat/system/io/conventions.h"
#include "pleat/system/io/local_socket.h"

namespace pleat::tray {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRestartDelay = 15s;
constexpr Duration kStopPatience = 90s;
constexpr std::size_t kMaxLastWords = 1000;

/// From 3 to 7 are the ends that max-run-time, exit-when-no-work and hand-back-on-exit ask for.
bool was_asked_to_end(const io::ExitStatus& status) {
  return status.success() || (status.code >= 3 && status.code <= 7);
}

}  // namespace

DaemonKeeper::DaemonKeeper(std::vector<std::string> flags, control::DaemonAddress address)
    : flags_(std::move(flags)), address_(std::move(address)) {}

void DaemonKeeper::start() {
  io::Pipe errors = io::make_pipe();
  const fs::path program = io::own_executable().replace_filename(std::string("pleatd") + io::kProgramSuffix);
  daemon_.emplace(io::ProcessSpec{
      .program = program, .arguments = flags_, .errors = &errors.write, .orphan = io::Orphan::kLivesOn});
  errors_ = std::move(errors.read);
  last_words_.clear();
  follows_anothers_ = false;
}

void DaemonKeeper::read_errors() {
  last_words_ += io::receive_some(errors_, 1ms).value_or("");
  last_words_.erase(0, last_words_.size() - std::min(last_words_.size(), kMaxLastWords));
}

bool DaemonKeeper::has_socket() const {
  std::error_code ignored;
  return fs::exists(address_.data_directory / control::kSocketName, ignored);
}

void DaemonKeeper::tend(bool one_answers) {
  if (one_answers) {
    failure_.clear();
  }
  if (daemon_) {
    const std::optional<io::ExitStatus> status = daemon_->wait(0ms);
    read_errors();
    if (status) {
      done_ = was_asked_to_end(*status) && !has_socket();
      failure_ = trim(last_words_).empty() ? "pleatd ended with " + status->describe()
                                           : join(split(last_words_), " ");
      daemon_.reset();
      start_at_ = mono_now() + kRestartDelay;
    }
  } else if (one_answers) {
    follows_anothers_ = true;
    start_at_ = mono_now() + kRestartDelay;
  } else if (follows_anothers_ && !has_socket()) {
    done_ = true;
  } else if (mono_now() >= start_at_) {
    try {
      start();
    } catch (const Error& error) {
      failure_ = fmt::format("{}. Install Pleat again", error.what());
      start_at_ = mono_now() + kRestartDelay;
    }
  }
}

void DaemonKeeper::stop() {
  done_ = true;
  // One that has only just started does not answer yet.
  for (const MonoTime deadline = mono_now() + kStopPatience; mono_now() < deadline;) {
    try {
      control::ask(address_, "shutdown");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is asked again.
    }
    if (!daemon_ || daemon_->wait(5s)) {
      return;
    }
  }
}

}  // namespace pleat::tray
