#include "pleat/host/machine/accounts.h"

#include <cstring>
#include <vector>

#include <ws2tcpip.h>

#include "pleat/system/windows/security.h"
// This needs the others.
#include <iphlpapi.h>

namespace pleat::host {
namespace {

constexpr auto kOwnAccount = static_cast<UserId>(windows::Standing::kOwnAccount);

/// An address's bytes, IPv4's in their own form even on an IPv6 socket, and the port in the network's order.
using End = std::pair<std::string, DWORD>;

template <typename Address>
End to_end(const Address& address, DWORD port) {
  const std::string bytes(reinterpret_cast<const char*>(&address), sizeof address);
  const bool mapped = bytes.starts_with(std::string(10, '\0') + "\xff\xff");
  return {mapped ? bytes.substr(12) : bytes, port & 0xffff};
}

End end_of(const OsHandle& socket, int (*ask)(SOCKET, sockaddr*, int*)) {
  SOCKADDR_INET name{};
  int size = sizeof name;
  ask(windows::socket_of(socket), reinterpret_cast<sockaddr*>(&name), &size);
  return name.si_family == AF_INET ? to_end(name.Ipv4.sin_addr, name.Ipv4.sin_port)
                                   : to_end(name.Ipv6.sin6_addr, name.Ipv6.sin6_port);
}

template <typename Row>
std::vector<Row> connections(ULONG family) {
  std::vector<DWORD> table;
  DWORD size = 0;
  DWORD code = ERROR_INSUFFICIENT_BUFFER;
  // The table can grow between two calls.
  for (int tries = 0; tries < 5 && code == ERROR_INSUFFICIENT_BUFFER; ++tries) {
    table.resize(size / 2 + 1);
    size = table.size() * sizeof(DWORD);
    code = GetExtendedTcpTable(table.data(), &size, FALSE, family, TCP_TABLE_OWNER_PID_ALL, 0);
  }
  std::vector<Row> rows(code == NO_ERROR ? table[0] : 0);
  std::memcpy(rows.data(), table.data() + 1, rows.size() * sizeof(Row));
  return rows;
}

}  // namespace

std::optional<UserId> peer_user(const OsHandle& socket) {
  const std::pair wanted(end_of(socket, getpeername), end_of(socket, getsockname));
  DWORD pid = 0;
  for (const auto& row : connections<MIB_TCPROW_OWNER_PID>(AF_INET)) {
    if (std::pair(to_end(row.dwLocalAddr, row.dwLocalPort), to_end(row.dwRemoteAddr, row.dwRemotePort)) ==
        wanted) {
      pid = row.dwOwningPid;
    }
  }
  for (const auto& row : connections<MIB_TCP6ROW_OWNER_PID>(AF_INET6)) {
    if (std::pair(to_end(row.ucLocalAddr, row.dwLocalPort), to_end(row.ucRemoteAddr, row.dwRemotePort)) ==
        wanted) {
      pid = row.dwOwningPid;
    }
  }
  if (pid == 0) {
    return std::nullopt;
  }
  // Windows does not let one account examine another's process.
  return static_cast<UserId>(windows::standing_of(pid).value_or(windows::Standing::kOther));
}

bool is_own_or_root(UserId user) {
  return user == kOwnAccount;
}

/// The daemon runs in its user's own session.
bool is_at_screen(UserId /*user*/) {
  return false;
}

std::string how_to_gain_rights() {
  return "Connect from the account that runs Pleat";
}

}  // namespace pleat::host
