#include "pleat/host/machine/accounts.h"

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include <fmt/core.h>
#include <grp.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <systemd/sd-login.h>
#include <unistd.h>

namespace pleat::host {
namespace {

/// For an entry of the user or group database.
constexpr std::size_t kEntryBytes = 256 << 10;

/// As sock_diag takes it. An IPv4 address on an IPv6 socket is given in its own form.
struct Endpoint {
  std::uint8_t family = AF_UNSPEC;
  in_port_t port = 0;
  std::array<std::uint32_t, 4> address{};
};

Endpoint endpoint_of(const OsHandle& socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  union {
    sockaddr any;
    sockaddr_in four;
    sockaddr_in6 six{};
  } name;
  socklen_t size = sizeof name;
  if (ask(socket.get(), &name.any, &size) != 0) {
    return {};
  }
  if (name.any.sa_family == AF_INET) {
    return {AF_INET, name.four.sin_port, {name.four.sin_addr.s_addr}};
  }
  const auto words = std::to_array(name.six.sin6_addr.s6_addr32);
  return IN6_IS_ADDR_V4MAPPED(&name.six.sin6_addr) ? Endpoint{AF_INET, name.six.sin6_port, {words[3]}}
                                                   : Endpoint{AF_INET6, name.six.sin6_port, words};
}

template <typename Body>
struct NetlinkMessage {
  nlmsghdr head;
  Body body;
};

}  // namespace

std::optional<UserId> peer_user(const OsHandle& socket) {
  const Endpoint theirs = endpoint_of(socket, getpeername);
  const Endpoint ours = endpoint_of(socket, getsockname);
  NetlinkMessage<inet_diag_req_v2> request{
      {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
      {.sdiag_family = theirs.family,
       .sdiag_protocol = IPPROTO_TCP,
       .id = {.idiag_sport = theirs.port,
              .idiag_dport = ours.port,
              .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  std::ranges::copy(theirs.address, request.body.id.idiag_src);
  std::ranges::copy(ours.address, request.body.id.idiag_dst);
  const OsHandle kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  NetlinkMessage<inet_diag_msg> reply{};
  if (send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.head.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // A closed socket has no inode and reads as root's. For one that is gone, the kernel offers a listener on
  // its port.
  const bool is_theirs = reply.body.idiag_inode != 0 && reply.body.idiag_state != TCP_LISTEN;
  return is_theirs ? std::optional(reply.body.idiag_uid) : std::nullopt;
}

bool is_own_or_root(UserId user) {
  if (user == 0 || user == geteuid()) {
    return true;
  }
  std::vector<char> text(kEntryBytes);
  passwd entry{};
  passwd* found = nullptr;
  if (getpwuid_r(user, &entry, text.data(), text.size(), &found) != 0 || found == nullptr) {
    return false;
  }
  // The database, and not the peer's process, so that a new member need not log in again.
  std::vector<gid_t> groups(NGROUPS_MAX);
  auto count = static_cast<int>(groups.size());
  groups.resize(std::max(0, getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count)));
  return std::ranges::count(groups, getegid()) > 0;
}

bool is_at_screen(UserId user) {
  return sd_uid_get_seats(user, /*require_active=*/1, nullptr) > 0;
}

std::string how_to_gain_rights() {
  std::vector<char> text(kEntryBytes);
  group entry{};
  group* found = nullptr;
  getgrgid_r(getegid(), &entry, text.data(), text.size(), &found);
  return fmt::format("Add it to the daemon's group with 'sudo adduser $USER {}' and connect again",
                     found != nullptr ? entry.gr_name : std::to_string(getegid()));
}

}  // namespace pleat::host
