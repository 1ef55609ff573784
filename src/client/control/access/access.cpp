#include "pleat/client/control/access.h"

#include <algorithm>

#include "pleat/base/error.h"

namespace pleat::control {
namespace {

using namespace std::chrono_literals;
using config::AddressRange;

constexpr AddressRange kLoopback{0x7f000000, 0x7fffffff};
constexpr AddressRange kEveryone{0, UINT32_MAX};
/// Under the 10 s after which FAHControl hangs up, so that a corrected password still gets in.
constexpr Duration kLongestPenalty = 8s;
constexpr Duration kPenaltyMemory = 10min;
constexpr std::size_t kMaxPenalties = 256;

std::optional<std::uint32_t> ipv4_of(std::string_view peer) {
  constexpr std::string_view kMapped = "::ffff:";
  return config::parse_ipv4(peer == "::1"               ? "127.0.0.1"
                            : peer.starts_with(kMapped) ? peer.substr(kMapped.size())
                                                        : peer);
}

bool covers(const AddressRange& outer, const AddressRange& inner) {
  return outer.first <= inner.first && inner.last <= outer.last;
}

bool holds(const config::AddressList& list, std::string_view peer, const AddressRule::Hosts& hosts,
           bool unknown_name_holds) {
  const std::optional<std::uint32_t> address = ipv4_of(peer);
  const AddressRange wanted = address ? AddressRange{*address, *address} : kEveryone;
  return std::ranges::any_of(list.ranges, [&](const AddressRange& range) { return covers(range, wanted); }) ||
         std::ranges::any_of(list.names, [&](const std::string& name) {
           const auto found = hosts.find(name);
           return found == hosts.end() ? unknown_name_holds
                                       : address && std::ranges::count(found->second, *address) > 0;
         });
}

/// Takes a time that depends only on the guess's length.
bool same_secret(std::string_view guess, std::string_view secret) {
  volatile std::size_t difference = guess.size() ^ secret.size();
  for (std::size_t i = 0; i < guess.size(); ++i) {
    difference = difference | static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

Peer identify_peer(std::string address, const OsHandle& socket) {
  const std::optional<host::UserId> user = is_loopback(address) ? host::peer_user(socket) : std::nullopt;
  return {std::move(address), user, user && host::is_own_or_root(*user)};
}

std::string explain_refusal(Rights rights, std::string_view action) {
  return fmt::format("this account may {}, so it cannot {}. {}, or give the daemon's password if it has one",
                     rights == Rights::kConsole ? "only watch, pause and resume" : "only watch", action,
                     host::how_to_gain_rights());
}

void require_rights(Rights rights, Rights needed, std::string_view action) {
  if (rights < needed) {
    throw Error("{}", explain_refusal(rights, action));
  }
}

config::Secrets secrets_for(Rights rights) {
  return rights >= Rights::kAuthenticated ? config::Secrets::kShown
         : rights == Rights::kOperator    ? config::Secrets::kMasked
                                          : config::Secrets::kPublic;
}

config::Reach reach_of(Rights rights) {
  return rights == Rights::kOwner ? config::Reach::kLocal : config::Reach::kNetwork;
}

bool is_secret(const config::Option& option) {
  return option.type == config::Type::kSecret || option.type == config::Type::kPasskey;
}

std::string shown_value(const config::Option& option, std::string_view value, Rights rights) {
  return config::masked(option, std::string(value), secrets_for(rights));
}

bool is_loopback(std::string_view peer) {
  const std::optional<std::uint32_t> address = ipv4_of(peer);
  return address && covers(kLoopback, {*address, *address});
}

bool AddressRule::passes(std::string_view peer, const Hosts& hosts) const {
  return holds(allow_, peer, hosts, false) || (ipv4_of(peer) && !holds(deny_, peer, hosts, true));
}

bool AddressRule::passes_other_machines() const {
  return !allow_.names.empty() || std::ranges::count(deny_.ranges, kEveryone) == 0 ||
         !std::ranges::all_of(allow_.ranges,
                              [](const AddressRange& range) { return covers(kLoopback, range); });
}

std::vector<std::string> AddressRule::names() const {
  std::vector<std::string> names = allow_.names;
  names.insert(names.end(), deny_.names.begin(), deny_.names.end());
  return names;
}

void Gate::configure(const config::AccessSettings& access) {
  admitted_ = {access.allow, access.deny};
  trusted_ = {access.allow_no_password, access.deny_no_password};
  if (std::exchange(password_, access.password) != access.password) {
    ++password_generation_;
  }
  look_up_names();
}

Rights Gate::rights_of(const Peer& peer) {
  // A named machine may have been given another address.
  if (mono_now() >= next_look_up_) {
    look_up_names();
  }
  if (!admitted_.passes(peer.address, *hosts_)) {
    return Rights::kNone;
  }
  if (has_password() && !trusted_.passes(peer.address, *hosts_)) {
    return Rights::kStranger;
  }
  if (!is_loopback(peer.address) || peer.is_own) {
    return Rights::kOperator;
  }
  return peer.user && host::is_at_screen(*peer.user) ? Rights::kConsole : Rights::kWatcher;
}

PasswordVerdict Gate::try_password(std::string_view peer, std::string_view password, MonoTime now) {
  return try_password(peer, std::vector{std::string(password)}, now);
}

PasswordVerdict Gate::try_password(std::string_view peer, const std::vector<std::string>& readings,
                                   MonoTime now) {
  std::erase_if(penalties_, [&](const auto& entry) { return now > entry.second.until + kPenaltyMemory; });
  // Once the table is full, newcomers share one entry, so that many addresses buy no more guesses.
  const std::string key(penalties_.size() < kMaxPenalties || penalties_.contains(peer) ? peer : "");
  if (const auto found = penalties_.find(key); found != penalties_.end() && now < found->second.until) {
    return {.retry_at = found->second.until};
  }
  if (has_password() && std::ranges::any_of(readings, [&](const std::string& guess) {
        return same_secret(guess, password_);
      })) {
    return {.accepted = true};
  }
  Penalty& penalty = penalties_[key];
  penalty.length = std::clamp<Duration>(2 * penalty.length, 1s, kLongestPenalty);
  penalty.until = now + penalty.length;
  return {};
}

bool Gate::other_machines_need_no_password() const {
  return admits_other_machines() && (!has_password() || trusted_.passes_other_machines());
}

void Gate::look_up_names() {
  next_look_up_ = mono_now() + 1min;
  std::vector<std::string> names = admitted_.names();
  std::ranges::copy(trusted_.names(), std::back_inserter(names));
  if (!names.empty() && start_look_up_) {
    start_look_up_(std::move(names));
  }
}

std::string command_address(const config::CommandPortSettings& port, const Gate& gate) {
  return !port.address.empty() ? port.address : gate.admits_other_machines() ? "0.0.0.0" : "127.0.0.1";
}

}  // namespace pleat::control
