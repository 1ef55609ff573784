// What needs the root's key: making, renewing and revoking the other keys, and handing over to a new root.
//
// A statement lists the keys that stand and not those that are revoked. So it also ends any key that an
// earlier renewal replaced, which may lie in an old backup and of which nobody has a record.
#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/server/storage/keyring.h"

#include "key_files.h"

namespace pleat::server {
namespace {

using crypto::Certificate;
using crypto::PrivateKey;
using protocol::KeyList;
using protocol::KeyStatement;
using protocol::Root;

constexpr std::chrono::days kCentury{36500};
/// Two for each renewal. The servers of a fleet do not all get the new file at once.
constexpr std::size_t kMostServerKeys = 8;

struct IssuedKeys {
  std::string pem;
  std::vector<std::string> ids;
};

Root make_root(const KeyTerms& terms, WallTime now) {
  const PrivateKey key = PrivateKey::generate(terms.bits);
  return {Certificate::self_signed({"Pleat project root " + to_hex(crypto::random_bytes(4)), "", true,
                                    now - kBackdating, now + kCentury},
                                   key),
          key};
}

IssuedKeys make_core_key(const Root& root, const KeyTerms& terms, WallTime now) {
  const PrivateKey key = PrivateKey::generate(terms.bits);
  const Certificate core = root.certificate.issue(
      {"Pleat cores", "core", false, now - kBackdating, now + kCentury}, key.public_key(), root.key);
  return {key.pem() + core.pem(), {key.public_key().id()}};
}

/// As in production, the assignment server's certificate issues the work server's.
IssuedKeys make_server_keys(const Root& root, const KeyTerms& terms, WallTime now) {
  const PrivateKey as_key = PrivateKey::generate(terms.bits);
  const PrivateKey ws_key = PrivateKey::generate(terms.bits);
  const WallTime start = now - kBackdating;
  const WallTime end = now + terms.lifetime;
  const Certificate as = root.certificate.issue({"Pleat assignment server", "AS", true, start, end},
                                                as_key.public_key(), root.key);
  const Certificate ws =
      as.issue({"Pleat work server", "WS", false, start, end}, ws_key.public_key(), as_key);
  return {as_key.pem() + as.pem() + ws_key.pem() + ws.pem(),
          {as_key.public_key().id(), ws_key.public_key().id()}};
}

PrivateKey read_root_key(const fs::path& site, const Certificate& root) {
  const fs::path file = site / kRootKeyFile;
  PrivateKey key = PrivateKey::from_pem(read_offline_key(file), file.string());
  if (key.public_key().id() != root.public_key().id()) {
    throw Error("{} is not the key of this lab's root.pem", file.string());
  }
  return key;
}

/// A version is at least the time in seconds, so that a folder that was restored from an old backup still
/// signs a later one than clients hold.
KeyList next_list(const std::optional<KeyStatement>& last, Revocation which, const IssuedKeys& servers,
                  WallTime now) {
  const std::int64_t seconds = now.time_since_epoch() / std::chrono::seconds(1);
  const KeyList before = last ? last->keys : KeyList();
  const std::int64_t version = std::max(before.version + 1, seconds);
  return {.version = version,
          .time = now,
          .servers = servers.ids,
          .servers_revoked = which.servers ? version : before.servers_revoked,
          .cores_revoked = which.core ? version : before.cores_revoked};
}

}  // namespace

void Keyring::create(const fs::path& site, const fs::path& offline, const KeyTerms& terms, WallTime now) {
  constexpr int kPrivate = 0600;
  const Root root = make_root(terms, now);
  const IssuedKeys core = make_core_key(root, terms, now);
  const IssuedKeys servers = make_server_keys(root, terms, now);
  for (const fs::path& folder : {offline, site}) {
    make_directories(folder / "keys");
    fs::permissions(folder / "keys", fs::perms::owner_all);
    write_file_atomically(folder / kRootFile, root.certificate.pem());
    // The offline folder's copy tells a renewal there what the terms were.
    write_file_atomically(folder / kServersFile, servers.pem, kPrivate);
  }
  write_file_atomically(offline / kRootKeyFile, root.key.pem(), kPrivate);
  write_file_atomically(offline / kCoreKeyFile, core.pem, kPrivate);
}

void Keyring::renew(const KeyTerms& terms, WallTime now) const {
  revoke({}, terms, now);
}

void Keyring::revoke(Revocation which, const KeyTerms& terms, WallTime now) const {
  const io::FileLock lock = begin_key_change(site_);
  const Certificate certificate = root().certificate();
  const Root signer{certificate, read_root_key(site_, certificate)};
  const std::optional<KeyStatement> last = latest_statement(site_);
  const IssuedKeys servers = make_server_keys(signer, terms, now);
  std::map<std::string, std::string> files{{kServersFile, servers.pem}};
  if (last || which.servers || which.core) {
    KeyList list = next_list(last, which, servers, now);
    if (last && !which.servers) {
      list.servers.insert(list.servers.end(), last->keys.servers.begin(), last->keys.servers.end());
      list.servers.resize(std::min(list.servers.size(), kMostServerKeys));
    } else if (!which.servers) {
      // The first statement must list the present keys too, or it would revoke them.
      const std::shared_ptr<const ServerKeys> present = Keyring(site_).server_keys();
      list.servers.push_back(present->assignment.key.public_key().id());
      list.servers.push_back(present->work.key.public_key().id());
    }
    if (which.core) {
      const IssuedKeys core = make_core_key(signer, terms, now);
      files[kCoreKeyFile] = core.pem;
      list.cores = core.ids;
    } else {
      list.cores = last ? last->keys.cores : std::vector{core_signer().key.public_key().id()};
    }
    const KeyStatement statement = protocol::sign_key_statement(last ? last->text : "", list, signer);
    files[kServersFile] += statement_block(statement);
    files[kStatementFile] = statement.text;
  }
  change_key_files(site_, files);
}

void Keyring::replace_root(FormerRoot former, const KeyTerms& terms, WallTime now) const {
  const io::FileLock lock = begin_key_change(site_);
  const Certificate before = root().certificate();
  const std::optional<PrivateKey> former_key =
      former == FormerRoot::kSigns ? std::optional(read_root_key(site_, before)) : std::nullopt;
  const std::optional<KeyStatement> last = latest_statement(site_);
  const Root successor = make_root(terms, now);
  const IssuedKeys core = make_core_key(successor, terms, now);
  const IssuedKeys servers = make_server_keys(successor, terms, now);
  KeyList list = next_list(last, {.servers = true, .core = true}, servers, now);
  list.cores = core.ids;
  const KeyStatement statement =
      protocol::sign_succession(last ? last->text : "", list, successor, before, former_key);
  change_key_files(site_, {{kRootFile, successor.certificate.pem()},
                           {kRootKeyFile, successor.key.pem()},
                           {kCoreKeyFile, core.pem},
                           {kServersFile, servers.pem + statement_block(statement)},
                           {kStatementFile, statement.text}});
}

}  // namespace pleat::server
