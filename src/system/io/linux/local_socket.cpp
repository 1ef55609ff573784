#include "pleat/system/io/local_socket.h"

#include <array>

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "pleat/base/error.h"

#include "sockets.h"

namespace pleat::io {
namespace {

/// Calls bind or connect. An address holds only 107 bytes, so the folder is named by a descriptor.
int at_path(const OsHandle& fd, const fs::path& path, int (*call)(int, const sockaddr*, socklen_t)) {
  const OsHandle folder(open(fs::absolute(path).parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) {
    return -1;
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", folder.get(), path.filename().string())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return call(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

OsHandle make_socket(int family) {
  OsHandle fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) {
    throw_errno("cannot make a socket");
  }
  return fd;
}

void set_timeout(const OsHandle& socket, Duration timeout) {
  const timeval limit{.tv_sec = timeout.count() / 1000, .tv_usec = timeout.count() % 1000 * 1000};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

OsHandle listen_at(const fs::path& path) {
  OsHandle fd = make_socket(AF_UNIX);
  remove_tree(path);
  if (at_path(fd, path, bind) != 0 || chmod(path.c_str(), 0660) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on {}", path.string());
  }
  return fd;
}

OsHandle connect_to(const fs::path& path, Duration timeout) {
  OsHandle fd = make_socket(AF_UNIX);
  set_timeout(fd, timeout);
  if (at_path(fd, path, connect) != 0) {
    throw_errno("cannot connect to {}", path.string());
  }
  return fd;
}

bool send_all(const OsHandle& socket, std::string_view bytes, Duration timeout) {
  set_timeout(socket, timeout);
  return std::cmp_equal(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

std::optional<std::string> receive_some(const OsHandle& socket, Duration timeout) {
  set_timeout(socket, timeout);
  std::array<char, 16 << 10> buffer{};
  const ssize_t count = TEMP_FAILURE_RETRY(read(socket.get(), buffer.data(), buffer.size()));
  if (count < 0 && errno == EAGAIN) {
    return std::nullopt;
  }
  return std::string(buffer.data(), std::max<ssize_t>(count, 0));
}

void end_sending(const OsHandle& socket) {
  shutdown(socket.get(), SHUT_WR);
}

}  // namespace pleat::io
