// What serving needs of the keys. key_issuing.cpp has the rest of Keyring.
#include "pleat/server/storage/keyring.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/error.h"
#include "pleat/base/log.h"

#include "key_files.h"

namespace pleat::server {
namespace {

using crypto::Certificate;
using crypto::PrivateKey;
using protocol::KeyStatement;

constexpr std::chrono::days kRenewalNotice{30};

crypto::TrustRoot root_under(const fs::path& site, const std::optional<KeyStatement>& statement) {
  return statement ? statement->trust(statement->roots.back()) : crypto::TrustRoot(read_root_file(site));
}

ServerKeys parse_server_keys(std::string_view text, const fs::path& site) {
  const std::string what = site / kServersFile;
  const std::vector<std::string> pem = pem_blocks(text, 4, what);
  const Certificate as = Certificate::from_pem(pem[1], what);
  const Certificate ws = Certificate::from_pem(pem[3], what);
  const std::optional<KeyStatement> statement = latest_statement(site);
  const crypto::TrustRoot root = root_under(site, statement);
  try {
    root.verify_pem(pem[3], pem[1],
                    {what, {"WS"}, std::max(ws.not_before(), root.certificate().not_before())});
  } catch (const Error&) {
    // Its remedy is one for a client.
    throw Error("{} is damaged or another lab's: this folder's root.pem did not issue it{}", what,
                statement ? ", or has revoked it" : "");
  }
  ServerKeys keys{{PrivateKey::from_pem(pem[0], what), pem[1], ""},
                  {PrivateKey::from_pem(pem[2], what), pem[3], pem[1]},
                  ws.not_before(),
                  ws.not_after(),
                  root,
                  statement};
  if (keys.assignment.key.public_key().id() != as.public_key().id() ||
      keys.work.key.public_key().id() != ws.public_key().id()) {
    throw Error("{} is damaged: its keys are not those of its certificates", what);
  }
  return keys;
}

/// Throws unless a running server may go from `before` to `after`.
void require_progress(const ServerKeys& before, const ServerKeys& after, const fs::path& file) {
  if (const WallTime now = wall_now(); after.not_after <= now && now < before.not_after) {
    throw Error("{} expired on {}", file.string(), format_iso(after.not_after));
  }
  if (before.statement && (!after.statement || before.statement->supersedes(*after.statement) ||
                           after.statement->undoes(*before.statement))) {
    throw Error("{} is from before the last change of keys", file.string());
  }
  const std::string root = before.root.certificate().fingerprint();
  if (after.statement ? !after.statement->has_root(root) : after.root.certificate().fingerprint() != root) {
    throw Error("{} is another lab's", file.string());
  }
}

void log_key_change(const ServerKeys& before, const ServerKeys& after) {
  if (before.work.certificate != after.work.certificate) {
    log::info("Changed to new server keys, valid until {}{}", format_iso(after.not_after),
              after.statement ? ", under the statement of " + format_iso(after.statement->keys.time) : "");
  }
  if (const std::string root = after.root.certificate().fingerprint();
      root != before.root.certificate().fingerprint()) {
    log::info("Changed to the new root {}", root);
  }
}

}  // namespace

crypto::TrustRoot ServerKeys::any_root() const {
  return statement ? crypto::TrustRoot(root.certificate(), statement->roots, std::nullopt) : root;
}

Keyring::Keyring(const fs::path& site) : site_(site) {
  read_root_file(site);
}

crypto::TrustRoot Keyring::root() const {
  return root_under(site_, latest_statement(site_));
}

std::vector<Certificate> Keyring::former_roots() const {
  const std::optional<KeyStatement> statement = latest_statement(site_);
  return statement ? std::vector(statement->roots.begin(), statement->roots.end() - 1)
                   : std::vector<Certificate>();
}

bool Keyring::root_is_restored() const {
  const fs::path file = site_ / kRestoredFile;
  return fs::exists(file) && read_file(file) == restored_mark(root().certificate());
}

bool Keyring::has_had_root(const std::string& fingerprint) const {
  if (read_root_file(site_).fingerprint() == fingerprint) {
    return true;
  }
  const std::optional<KeyStatement> statement = latest_statement(site_);
  return statement && statement->has_root(fingerprint);
}

std::shared_ptr<const ServerKeys> Keyring::server_keys() {
  const fs::path file = site_ / kServersFile;
  try {
    // Under the lock, or a thread that had read the old file could seem to go back to it.
    const std::lock_guard lock(mutex_);
    const std::string text = read_file(file);
    if (std::string both = text + read_file(site_ / kRootFile); !loaded_ || both != seen_text_) {
      seen_text_ = std::move(both);
      auto keys = std::make_shared<const ServerKeys>(parse_server_keys(text, site_));
      if (loaded_) {
        require_progress(*loaded_, *keys, file);
        log_key_change(*loaded_, *keys);
      }
      loaded_ = std::move(keys);
      complaint_.clear();
    }
    return loaded_;
  } catch (const Error& error) {
    const auto* refusal = dynamic_cast<const SystemError*>(&error);
    const char* remedy =
        refusal != nullptr && refusal->code() == EACCES
            ? "Let the server's user read it, and its folder"
            : "Put this lab's own back, or make a new one with pleat-server renew where the root's key is";
    const std::lock_guard lock(mutex_);
    if (!loaded_) {
      throw Error("{}. {}", error.what(), remedy);
    }
    if (std::exchange(complaint_, error.what()) != error.what()) {
      log::error("{}. The keys read earlier stay in use, but the server could not start again. {}",
                 error.what(), remedy);
    }
    return loaded_;
  }
}

protocol::Signer Keyring::work_signer(const std::string& certificate) {
  if (const fs::path file = site_ / kRestoredServersFile; fs::exists(file)) {
    if (const std::vector<std::string> pem = pem_blocks(read_file(file), 4, file); pem[3] == certificate) {
      return {PrivateKey::from_pem(pem[2], file.string()), pem[3], pem[1]};
    }
  }
  return server_keys()->work;
}

bool Keyring::has_core_key() const {
  return fs::exists(site_ / kCoreKeyFile);
}

protocol::Signer Keyring::core_signer() const {
  const fs::path file = site_ / kCoreKeyFile;
  const std::vector<std::string> pem = pem_blocks(read_offline_key(file), 2, file);
  return {PrivateKey::from_pem(pem[0], file.string()), pem[1], ""};
}

bool Keyring::renewal_is_due(WallTime now) {
  const std::shared_ptr<const ServerKeys> keys = server_keys();
  const Duration lifetime = keys->not_after - keys->not_before - kBackdating;
  return now > keys->not_after - std::min<Duration>(kRenewalNotice, lifetime / 3);
}

KeyTerms Keyring::last_terms() {
  try {
    const std::shared_ptr<const ServerKeys> keys = server_keys();
    const auto lifetime =
        std::chrono::round<std::chrono::days>(keys->not_after - keys->not_before - kBackdating);
    return {static_cast<int>(8 * keys->work.key.sign(crypto::sha256("")).size()),
            std::max(lifetime, std::chrono::days(1))};
  } catch (const Error&) {
    // A renewal is the remedy for a lost or damaged file, so it must work without one.
    return {};
  }
}

bool Keyring::renew_alike(WallTime now) {
  if (!fs::exists(site_ / kRootKeyFile)) {
    return false;
  }
  renew(last_terms(), now);
  return true;
}

}  // namespace pleat::server
