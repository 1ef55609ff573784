// Who may do what. Every front end asks here, so that all have the same rules (docs/control.md).
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/client/config/config.h"
#include "pleat/client/config/options.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/config/shown.h"
#include "pleat/host/machine/accounts.h"

namespace pleat::io {
class EventLoop;
class Workers;
}  // namespace pleat::io

namespace pleat::control {

/// Each may do all that the one before it may.
enum class Rights {
  /// May not connect.
  kNone,
  /// May only give the password.
  kStranger,
  /// Another account of this machine: may only watch, and sees no more of the options than the log shows.
  kWatcher,
  /// Such an account while it has the machine's own screen: may also pause and resume.
  kConsole,
  /// May watch, command and edit, but sees secrets masked.
  kOperator,
  /// Gave the password, so sees secrets and may change the password.
  kAuthenticated,
  /// On control.sock: may also choose code, trust, paths and the sandbox.
  kOwner,
};

/// The other end of a TCP connection.
struct Peer {
  std::string address;
  /// Known only on loopback.
  std::optional<host::UserId> user;
  /// That user is root or the daemon's, or is in the daemon's group.
  bool is_own = false;
};

/// Call it as soon as the connection is accepted, since the user of a closed one cannot be learnt.
Peer identify_peer(std::string address, const OsHandle& socket);

/// Says how to get more rights. `action` is like "dump a unit".
std::string explain_refusal(Rights rights, std::string_view action);
/// Throws an Error with that explanation.
void require_rights(Rights rights, Rights needed, std::string_view action);

config::Reach reach_of(Rights rights);
config::Secrets secrets_for(Rights rights);
/// Whether all of its value is hidden, as opposed to the login in a URL.
bool is_secret(const config::Option& option);
/// The value, or the mask if it is a secret that is set and these rights do not see it.
std::string shown_value(const config::Option& option, std::string_view value, Rights rights);

/// `peer`, here and below, is an IPv4 or IPv6 address without a port.
bool is_loopback(std::string_view peer);

/// A peer passes if it is in `allow` or not in `deny`. ::1 counts as 127.0.0.1, and any other IPv6 peer is in
/// no range but 0/0.
class AddressRule {
 public:
  using Hosts = std::map<std::string, std::vector<std::uint32_t>>;

  AddressRule() : AddressRule({}, config::parse_address_list("0/0")) {}
  AddressRule(config::AddressList allow, config::AddressList deny)
      : allow_(std::move(allow)), deny_(std::move(deny)) {}

  /// A name that `hosts` lacks allows nobody and denies everybody.
  bool passes(std::string_view peer, const Hosts& hosts = {}) const;
  bool passes_other_machines() const;
  std::vector<std::string> names() const;

 private:
  config::AddressList allow_;
  config::AddressList deny_;
};

struct PasswordVerdict {
  bool accepted = false;
  /// Set if the peer came too soon after a wrong password. This one was not looked at: try it again then.
  std::optional<MonoTime> retry_at;
};

/// The options allow, deny, password, command-allow-no-pass and command-deny-no-pass. Never blocks.
class Gate {
 public:
  /// One that looks no host names up.
  Gate() = default;
  Gate(io::EventLoop& loop, io::Workers& workers);

  void configure(const config::AccessSettings& access);

  /// Up to kOperator. A password never admits a peer that the address lists do not.
  Rights rights_of(const Peer& peer);
  /// After a wrong one, the peer's address must wait: a second, doubling up to eight. Nothing is accepted
  /// while no password is set.
  PasswordVerdict try_password(std::string_view peer, std::string_view password, MonoTime now);
  /// One try, at a password that can be read in several ways.
  PasswordVerdict try_password(std::string_view peer, const std::vector<std::string>& readings, MonoTime now);

  bool has_password() const { return !password_.empty(); }
  /// Rises when the password changes; what was granted under another number has lapsed.
  int password_generation() const { return password_generation_; }
  bool admits_other_machines() const { return admitted_.passes_other_machines(); }
  bool other_machines_need_no_password() const;

 private:
  struct Penalty {
    Duration length{};
    MonoTime until;
  };

  void look_up_names();

  /// Fills `hosts_` some time later.
  std::function<void(std::vector<std::string> names)> start_look_up_;
  AddressRule admitted_;
  AddressRule trusted_;
  std::string password_;
  int password_generation_ = 0;
  std::map<std::string, Penalty, std::less<>> penalties_;
  std::shared_ptr<AddressRule::Hosts> hosts_ = std::make_shared<AddressRule::Hosts>();
  MonoTime next_look_up_;
};

/// Where the command socket listens: command-address, or else no more widely than the gate needs.
std::string command_address(const config::CommandPortSettings& port, const Gate& gate);

}  // namespace pleat::control
