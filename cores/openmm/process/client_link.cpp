#include "client_link.h"

#include <algorithm>
#include <cstdio>
#include <thread>

#include "pleat/base/lines.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/system/io/exit.h"

namespace pleat::core {
namespace {

using namespace std::chrono_literals;
using coreapi::Outcome;

/// How long a core whose client has gone may take over its last checkpoint. Nobody is left to kill it.
constexpr Duration kOrphanGrace = 20s;
constexpr Duration kLongestSilence = 60s;

}  // namespace

ClientLink::ClientLink(CoreLog& log) : log_(log), parent_(coreapi::kChannelVariable) {}

void ClientLink::listen(const coreapi::Launch& launch) {
  orders_.hold = launch.hold && parent_.has_channel();
  std::thread([this, pid = launch.lifeline_pid] { watch(pid); }).detach();
}

void ClientLink::watch(int lifeline_pid) {
  LineSplitter lines(coreapi::kMaxLineBytes, [this](std::string_view line) {
    if (const std::optional<coreapi::Command> command = coreapi::decode_command(line)) {
      obey(*command);
    }
  });
  parent_.watch(
      lifeline_pid, [&](std::string_view bytes) { lines.write(bytes); },
      [this](const std::string& reason) { request_stop(reason); });
  request_stop("the client has gone");
  std::this_thread::sleep_for(kOrphanGrace);
  io::exit_at_once(coreapi::kClientDied);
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
  parent_.send(coreapi::encode(opened), io::ParentLink::IfFull::kWait);
}

void ClientLink::send_progress() {
  last_progress_ = mono_now();
  // A client that is slow to read must not hold up the stepping. The next report says it all again.
  parent_.send(coreapi::encode(progress_), io::ParentLink::IfFull::kDrop);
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
  log_.end_with(fmt::format("Folding@home Core Shutdown: {}", coreapi::exit_code_name(ending.exit_code)));
  try {
    log_.flush();
  } catch (const std::exception& error) {
    std::fputs(fmt::format("{}\n{}\n", error.what(), explanation).c_str(), stderr);
  }
  mutex_.lock();
  parent_.send(coreapi::encode(verdict), io::ParentLink::IfFull::kWait);
  io::exit_at_once(ending.exit_code);
}

}  // namespace pleat::core
