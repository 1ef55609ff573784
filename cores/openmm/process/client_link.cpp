#include "client_link.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <thread>

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/exit_code.h"

namespace pleat::core {
namespace {

using namespace std::chrono_literals;
using coreapi::Outcome;

/// How long a core whose client has gone may take over its last checkpoint. Nobody is left to kill it.
constexpr Duration kOrphanGrace = 20s;
constexpr Duration kLongestSilence = 60s;
constexpr int kLifelinePollMs = 500;

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    sigaddset(&signals, number);
  }
  return signals;
}

UniqueFd inherited_channel() {
  const char* text = std::getenv(coreapi::kChannelVariable);
  const std::optional<int> fd = parse_number<int>(text != nullptr ? text : "");
  return fd && fcntl(*fd, F_SETFD, FD_CLOEXEC) == 0 ? UniqueFd(*fd) : UniqueFd();
}

/// A sandbox may forbid the signal, and then the process still exists.
bool alive(int pid) {
  return pid == 0 || kill(pid, 0) == 0 || errno != ESRCH;
}

}  // namespace

void block_stop_signals() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // Both are then seen as failed writes.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

ClientLink::ClientLink(CoreLog& log) : log_(log), channel_(inherited_channel()) {}

void ClientLink::listen(const coreapi::Launch& launch) {
  orders_.hold = launch.hold && channel_;
  std::thread([this, pid = launch.lifeline_pid] { watch(pid); }).detach();
}

void ClientLink::watch(int lifeline_pid) {
  const sigset_t signals = stop_signals();
  const UniqueFd signal_fd(signalfd(-1, &signals, SFD_CLOEXEC));
  std::array<pollfd, 2> sources{{{signal_fd.get(), POLLIN}, {channel_.get(), POLLIN}}};
  std::string pending;
  while (alive(lifeline_pid)) {
    if (poll(sources.data(), sources.size(), kLifelinePollMs) <= 0) {
      continue;
    }
    signalfd_siginfo received{};
    if (sources[0].revents != 0 && read(signal_fd.get(), &received, sizeof received) > 0) {
      request_stop(fmt::format("caught signal {}", received.ssi_signo));
    }
    if (sources[1].revents != 0 && !read_commands(pending)) {
      break;
    }
  }
  request_stop("the client has gone");
  std::this_thread::sleep_for(kOrphanGrace);
  _exit(coreapi::kClientDied);
}

bool ClientLink::read_commands(std::string& pending) {
  std::array<char, 4096> block{};
  const ssize_t count = read(channel_.get(), block.data(), block.size());
  if (count <= 0) {
    return count < 0 && (errno == EINTR || errno == EAGAIN);
  }
  pending.append(block.data(), count);
  for (std::size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1)) {
    if (const std::optional<coreapi::Command> command = coreapi::decode_command(pending.substr(0, end))) {
      obey(*command);
    }
  }
  if (pending.size() > coreapi::kMaxLineBytes) {
    pending.clear();
  }
  return true;
}

void ClientLink::obey(const coreapi::Command& command) {
  using Kind = coreapi::Command::Kind;
  if (command.kind == Kind::kStop) {
    request_stop("the client asked for a stop");
    return;
  }
  const std::lock_guard lock(mutex_);
  if (command.kind == Kind::kThrottle) {
    orders_.percent = std::clamp(command.percent, 1, 100);
  } else if (command.kind == Kind::kCheckpoint) {
    orders_.checkpoint = true;
  } else {
    orders_.hold = command.kind == Kind::kHold;
  }
  orders_changed_ = true;
  commanded_.notify_all();
}

void ClientLink::request_stop(const std::string& reason) {
  std::unique_lock lock(mutex_);
  if (!orders_.stop) {
    stop_reason_ = reason;
  }
  orders_.stop = true;
  orders_changed_ = true;
  commanded_.notify_all();
  if (!stops_deferred_) {
    lock.unlock();
    conclude_stopped();
  }
}

void ClientLink::defer_stops(bool deferred) {
  std::unique_lock lock(mutex_);
  stops_deferred_ = deferred;
  if (orders_.stop) {
    lock.unlock();
    conclude_stopped();
  }
}

Orders ClientLink::take_orders() {
  const std::lock_guard lock(mutex_);
  const Orders orders = orders_;
  orders_.checkpoint = false;
  orders_changed_ = false;
  return orders;
}

void ClientLink::rest(std::chrono::duration<double> duration) {
  std::unique_lock lock(mutex_);
  commanded_.wait_for(lock, duration, [&] { return orders_changed_; });
}

void ClientLink::enter(coreapi::Phase phase) {
  const std::lock_guard lock(mutex_);
  progress_.phase = phase;
  send_progress();
}

void ClientLink::set_position(std::int64_t step, std::int64_t total_steps) {
  const std::lock_guard lock(mutex_);
  progress_.step = step;
  progress_.checkpoint_step = step;
  progress_.total_steps = total_steps;
  send_progress();
}

void ClientLink::advance(std::int64_t step, double ns_per_day) {
  const std::lock_guard lock(mutex_);
  progress_.step = step;
  progress_.ns_per_day = ns_per_day;
  if (mono_now() - last_progress_ >= 1s) {
    send_progress();
  }
}

void ClientLink::count_activity() {
  const std::lock_guard lock(mutex_);
  ++progress_.activity;
  if (mono_now() - last_progress_ >= 1s) {
    send_progress();
  }
}

void ClientLink::set_checkpoint_step(std::int64_t step) {
  const std::lock_guard lock(mutex_);
  if (step > progress_.checkpoint_step) {
    progress_.checkpoint_step = step;
    send_progress();
  }
}

void ClientLink::enter_fast_path(std::function<void()> on_stop) {
  const std::lock_guard lock(mutex_);
  on_stop_ = std::move(on_stop);
  progress_.fast_path = on_stop_ != nullptr;
  send_progress();
}

void ClientLink::report(const coreapi::Opened& opened) {
  const std::lock_guard lock(mutex_);
  send(opened, 0);
}

void ClientLink::send_progress() {
  last_progress_ = mono_now();
  // A client that is slow to read must not hold up the stepping. The next report says it all again.
  send(progress_, MSG_DONTWAIT);
}

void ClientLink::send(const coreapi::Report& report, int flags) {
  if (channel_) {
    const std::string line = coreapi::encode(report);
    ::send(channel_.get(), line.data(), line.size(), flags | MSG_NOSIGNAL);
  }
}

void ClientLink::conclude_stopped() {
  std::unique_lock lock(mutex_);
  const Ending ending = make_ending(Outcome::kInterrupted, stop_reason_);
  try {
    if (on_stop_ && mono_now() - last_progress_ < kLongestSilence) {
      on_stop_();
    }
  } catch (const SystemError& error) {
    std::fputs(fmt::format("{}\n", error.what()).c_str(), stderr);
  }
  lock.unlock();
  conclude(ending);
}

void ClientLink::conclude(const Ending& ending) {
  // Neither lock is released: a second ending waits for the exit, and nothing follows the verdict.
  concluding_.lock();
  const coreapi::Verdict& verdict = ending.verdict;
  const std::string explanation = verdict.reason + (verdict.remedy.empty() ? "" : ". " + verdict.remedy);
  if (verdict.outcome == Outcome::kInterrupted) {
    log_.say("Stopping: {}", explanation);
  } else if (verdict.outcome != Outcome::kFinished) {
    log_.say("ERROR:{}: {}", ending.exit_code, explanation);
  }
  log_.say("Folding@home Core Shutdown: {}", coreapi::exit_code_name(ending.exit_code));
  try {
    log_.flush();
  } catch (const std::exception& error) {
    std::fputs(fmt::format("{}\n{}\n", error.what(), explanation).c_str(), stderr);
  }
  mutex_.lock();
  send(verdict, 0);
  _exit(ending.exit_code);
}

}  // namespace pleat::core
