// A statement is kept as it was served, and is verified whenever it is read. One that is older than the one
// held is ignored, so nobody can bring a revoked key or an old address back by replaying it. Nor can an old
// copy of the lab by signing anew, since a statement also dates the last revocations and the last move.
#include "pleat/client/runner/lab_statements.h"

#include <algorithm>
#include <mutex>
#include <tuple>

#include "pleat/base/files.h"
#include "pleat/base/json.h"
#include "pleat/base/log.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/protocol/statements.h"

namespace pleat::runner {
namespace {

using protocol::AddressStatement;
using protocol::KeyStatement;

/// An address that is dated further ahead than this came from a wrong clock, and must not bar the next.
constexpr std::chrono::days kMostClockLead{1};

/// Held from reading a statement to replacing it.
std::mutex& statement_mutex() {
  static std::mutex mutex;
  return mutex;
}

std::optional<KeyStatement> held_keys(const DataDirectory& data, const Lab& lab) {
  const fs::path file = data.lab_keys(lab.id());
  // The first root then counts no more, and what is held may be of a successor that the lab does not own.
  const bool is_rejoined = lab.anchor.fingerprint() != lab.id();
  try {
    if (fs::exists(file)) {
      return protocol::read_key_statement(read_file(file), lab.anchor);
    }
    if (!is_rejoined) {
      return std::nullopt;
    }
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    if (!is_rejoined) {
      log::warning("{} is damaged, so no key is trusted until the lab has sent it again: {}", file.string(),
                   error.what());
    }
  }
  return KeyStatement{.roots = {lab.anchor}};
}

/// Nothing too if its signer has been revoked.
std::optional<AddressStatement> held_address(const DataDirectory& data, const Lab& lab) {
  try {
    return protocol::read_address(read_file(data.lab_address(lab.id())), lab.root);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Whoever signed it, it may name the only place left at which to ask for the statements.
std::optional<std::string> address_in(const fs::path& file) {
  try {
    return decode_json(read_file(file), "the address", [](const Json& json) {
      return json.at("address").at("data").at("url").get<std::string>();
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

void save_statement(const fs::path& file, const std::string& text) {
  make_directories(file.parent_path());
  write_file_atomically(file, text);
}

bool fetch_keys(const Link& link, const std::string& server) {
  const net::ClientReply reply = link.call({.url = server + protocol::kKeysPath});
  if (!is_answer(reply)) {
    return false;
  }
  const KeyStatement offered = protocol::read_key_statement(reply.body, link.lab.anchor);
  const std::lock_guard lock(statement_mutex());
  const std::optional<KeyStatement> held = held_keys(link.data, link.lab);
  if (held && held->has_root(offered.roots.back().fingerprint()) && !offered.supersedes(*held)) {
    return false;
  }
  const crypto::Certificate& before = held ? held->roots.back() : link.lab.anchor;
  // The way there must lead through the latest root, and not only from the one that was joined.
  protocol::read_key_statement(reply.body, before);
  if (held && offered.undoes(*held)) {
    throw Error(
        "the lab's statement brings back keys that it had revoked, as an old copy of its folder would. The "
        "lab "
        "must run pleat-server revoke-key --server --core");
  }
  save_statement(link.data.lab_keys(link.lab.id()), reply.body);
  log::info("The lab has changed its keys, by a statement of {}", format_iso(offered.keys.time));
  if (const std::string root = offered.roots.back().fingerprint(); root != before.fingerprint()) {
    log::info("The lab has a new root, which its former one has signed: {}", root);
  }
  return true;
}

/// Whether the server has an address that the lab has signed.
bool fetch_address(const Link& link, const std::string& server) {
  const net::ClientReply reply = link.call({.url = server + protocol::kAddressPath});
  if (!is_answer(reply)) {
    return false;
  }
  const std::lock_guard lock(statement_mutex());
  const Lab lab = with_latest_keys(link.data, link.lab);
  const AddressStatement offered = protocol::read_address(reply.body, lab.root);
  const std::optional<AddressStatement> held = held_address(link.data, lab);
  if (held && std::tie(offered.since, offered.time) < std::tie(held->since, held->time) &&
      std::max(held->since, held->time) < wall_now() + kMostClockLead) {
    return true;
  }
  const fs::path file = link.data.lab_address(lab.id());
  if (!held && offered.url != server && address_in(file) == server) {
    // A lab that was restored here from a backup of its former place says so until it is told otherwise.
    save_statement(link.data.lab_other_address(lab.id()), read_file(file));
  }
  save_statement(file, reply.body);
  if (offered.url != (held ? held->url : server)) {
    log::info("The lab says that it is now at {}", offered.url);
  }
  return true;
}

void logging_failure(const std::string& server, const std::function<void()>& ask) {
  try {
    ask();
  } catch (const net::NetworkError& error) {
    log::debug("Cannot ask {} for the lab's statements: {}", server, error.what());
  } catch (const Error& error) {
    log::warning("Ignoring what {} says: {}", server, error.what());
  }
}

void add_server(std::vector<std::string>& servers, const std::optional<std::string>& server) {
  if (server && std::ranges::count(servers, *server) == 0) {
    servers.push_back(*server);
  }
}

}  // namespace

bool has_had_root(const DataDirectory& data, const JoinedRoots& joined, const std::string& fingerprint) {
  if (joined.first.fingerprint() == fingerprint || joined.latest.fingerprint() == fingerprint) {
    return true;
  }
  try {
    const std::string text = read_file(data.lab_keys(joined.first.fingerprint()));
    return protocol::read_key_statement(text, joined.latest).has_root(fingerprint);
  } catch (const Error&) {
    return false;
  }
}

Lab with_latest_keys(const DataDirectory& data, Lab lab) {
  if (const std::optional<KeyStatement> held = held_keys(data, lab)) {
    lab.root = held->trust(lab.root.certificate());
  }
  return lab;
}

void require_latest_keys(const Link& link, const protocol::Assignment& assignment) {
  if (assignment.key_statement > held_keys(link.data, link.lab).value_or(KeyStatement()).keys.version) {
    throw Error(
        "the lab has changed its keys, and its statement of them has not arrived. Have any proxy pass {}",
        protocol::kKeysPath);
  }
}

std::vector<std::string> assignment_servers(const Link& link) {
  std::vector<std::string> servers = link.lab.assignment_servers;
  if (const std::optional<AddressStatement> moved = held_address(link.data, link.lab);
      moved && !servers.empty()) {
    add_server(servers, moved->url);
  }
  return servers;
}

std::string work_server(const Link& link, const Ticket& ticket) {
  const protocol::Assignment& assignment = ticket.offer.assignment().value();
  std::string named = protocol::work_server_url(assignment);
  const std::optional<AddressStatement> moved = held_address(link.data, link.lab);
  if (!moved || moved->url == named ||
      (moved->time < assignment.time && protocol::is_assigned_under(ticket.offer, link.lab.root))) {
    return named;
  }
  const protocol::Request& request = ticket.offer.request();
  if (!request.passkey.empty() && !net::is_confidential(moved->url, link.carrying(request).http)) {
    log::warning(
        "{}Not following the lab to {}, which has no TLS to protect the passkey. Ask the lab for https",
        link.label, moved->url);
    return named;
  }
  return moved->url;
}

bool refresh_statements(const Link& link, const std::vector<std::string>& others) {
  const fs::path latest = link.data.lab_address(link.lab.id());
  std::vector<std::string> servers;
  add_server(servers, address_in(latest));
  for (const std::vector<std::string>* list : {&link.lab.assignment_servers, &others}) {
    std::ranges::for_each(*list, [&](const std::string& server) { add_server(servers, server); });
  }
  bool changed = false;
  bool is_found = false;
  for (std::size_t i = 0; i < servers.size() && !link.stop.stop_requested(); ++i) {
    logging_failure(servers[i], [&] {
      changed = fetch_keys(link, servers[i]) || changed;
      is_found = fetch_address(link, servers[i]) || is_found;
    });
    // One step at a time, so that no chain of addresses can keep this going.
    if (i < link.lab.assignment_servers.size() + others.size()) {
      add_server(servers, address_in(latest));
    }
    if (!is_found && i + 1 == servers.size()) {
      add_server(servers, address_in(link.data.lab_other_address(link.lab.id())));
    }
  }
  return changed;
}

void refresh_address(const Link& link, const std::string& server) {
  logging_failure(server, [&] { fetch_address(link, server); });
}

}  // namespace pleat::runner
