#include "pleat/system/io/parent_link.h"

#include <array>
#include <csignal>

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/system/io/this_process.h"

namespace pleat::io {
namespace {

constexpr int kLifelinePollMs = 500;

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    sigaddset(&signals, number);
  }
  return signals;
}

OsHandle inherited_channel(const char* name) {
  const char* text = std::getenv(name);
  const std::optional<int> fd = parse_number<int>(text != nullptr ? text : "");
  return fd && fcntl(*fd, F_SETFD, FD_CLOEXEC) == 0 ? OsHandle(*fd) : OsHandle();
}

/// A sandbox may forbid the signal, and then the process still exists.
bool alive(int pid) {
  return pid == 0 || kill(pid, 0) == 0 || errno != ESRCH;
}

}  // namespace

void ParentLink::hold_stop_requests() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  survive_failed_writes();
}

ParentLink::ParentLink(const char* channel_variable) : channel_(inherited_channel(channel_variable)) {}

void ParentLink::send(std::string_view bytes, IfFull if_full) {
  if (channel_) {
    ::send(channel_.get(), bytes.data(), bytes.size(),
           MSG_NOSIGNAL | (if_full == IfFull::kDrop ? MSG_DONTWAIT : 0));
  }
}

void ParentLink::watch(int lifeline_pid, const std::function<void(std::string_view)>& on_bytes,
                       const std::function<void(const std::string&)>& on_stop_request) {
  const sigset_t signals = stop_signals();
  const OsHandle signal_fd(signalfd(-1, &signals, SFD_CLOEXEC));
  std::array<pollfd, 2> sources{{{signal_fd.get(), POLLIN}, {channel_.get(), POLLIN}}};
  std::array<char, 4096> block{};
  while (alive(lifeline_pid)) {
    if (poll(sources.data(), sources.size(), kLifelinePollMs) <= 0) {
      continue;
    }
    signalfd_siginfo received{};
    if (sources[0].revents != 0 && read(signal_fd.get(), &received, sizeof received) > 0) {
      on_stop_request(fmt::format("caught signal {}", received.ssi_signo));
    }
    if (sources[1].revents != 0) {
      const ssize_t count = read(channel_.get(), block.data(), block.size());
      if (count > 0) {
        on_bytes({block.data(), static_cast<std::size_t>(count)});
      } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
        return;
      }
    }
  }
}

}  // namespace pleat::io
