#include "pleat/server/storage/keyring.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/log.h"

namespace pleat::server {
namespace {

using crypto::Certificate;
using crypto::PrivateKey;

constexpr const char* kRootKeyFile = "root.key";
/// A key and its certificate.
constexpr const char* kCoreFile = "core.pem";
/// The assignment server's key and certificate, then the work server's: one file, so that they change
/// together.
constexpr const char* kServersFile = "servers.pem";
constexpr int kPrivate = 0600;

constexpr std::chrono::days kCentury{36500};
/// For clients whose clocks are slow.
constexpr std::chrono::days kBackdating{7};
constexpr std::chrono::days kRenewalNotice{30};

std::vector<std::string> pem_blocks(std::string_view text, std::size_t count, const fs::path& file) {
  constexpr std::string_view kBegin = "-----BEGIN ";
  std::vector<std::string> blocks;
  for (std::size_t start = text.find(kBegin); start != std::string_view::npos;) {
    const std::size_t next = text.find(kBegin, start + 1);
    blocks.emplace_back(text.substr(start, next - start));
    start = next;
  }
  if (blocks.size() != count) {
    throw Error("{} is damaged: it holds {} keys and certificates instead of {}", file.string(),
                blocks.size(), count);
  }
  return blocks;
}

std::string read_offline_key(const fs::path& file) {
  if (!fs::exists(file)) {
    throw Error(
        "{} is needed to sign this. Put it back, or sign in the folder of the offline keys with "
        "pleat-server sign-core or renew",
        file.string());
  }
  return read_file(file);
}

/// As in production, the assignment server's certificate issues the work server's.
std::string make_server_keys(const Certificate& root, const PrivateKey& root_key, const KeyTerms& terms,
                             WallTime now) {
  const PrivateKey as_key = PrivateKey::generate(terms.bits);
  const PrivateKey ws_key = PrivateKey::generate(terms.bits);
  const WallTime start = now - kBackdating;
  const WallTime end = now + terms.lifetime;
  const Certificate as =
      root.issue({"Pleat assignment server", "AS", true, start, end}, as_key.public_key(), root_key);
  const Certificate ws =
      as.issue({"Pleat work server", "WS", false, start, end}, ws_key.public_key(), as_key);
  return as_key.pem() + as.pem() + ws_key.pem() + ws.pem();
}

ServerKeys parse_server_keys(std::string_view text, const fs::path& file, const crypto::TrustRoot& root) {
  const std::vector<std::string> pem = pem_blocks(text, 4, file);
  const std::string what = file.string();
  const Certificate as = Certificate::from_pem(pem[1], what);
  const Certificate ws = Certificate::from_pem(pem[3], what);
  try {
    root.verify_pem(pem[3], pem[1],
                    {what, {"WS"}, std::max(ws.not_before(), root.certificate().not_before())});
  } catch (const Error&) {
    // Its remedy is one for a client.
    throw Error("{} is damaged or another lab's: this folder's root.pem did not issue it", what);
  }
  ServerKeys keys{{PrivateKey::from_pem(pem[0], what), pem[1], ""},
                  {PrivateKey::from_pem(pem[2], what), pem[3], pem[1]},
                  ws.not_before(),
                  ws.not_after()};
  if (keys.assignment.key.public_key().id() != as.public_key().id() ||
      keys.work.key.public_key().id() != ws.public_key().id()) {
    throw Error("{} is damaged: its keys are not those of its certificates", what);
  }
  return keys;
}

}  // namespace

void Keyring::create(const fs::path& site, const fs::path& offline, const KeyTerms& terms, WallTime now) {
  const WallTime start = now - kBackdating;
  const PrivateKey root_key = PrivateKey::generate(terms.bits);
  const PrivateKey core_key = PrivateKey::generate(terms.bits);
  const Certificate root = Certificate::self_signed(
      {"Pleat project root " + to_hex(crypto::random_bytes(4)), "", true, start, now + kCentury}, root_key);
  const Certificate core =
      root.issue({"Pleat cores", "core", false, start, now + kCentury}, core_key.public_key(), root_key);
  const std::string servers = make_server_keys(root, root_key, terms, now);

  for (const fs::path& folder : {offline, site}) {
    make_directories(folder / "keys");
    fs::permissions(folder / "keys", fs::perms::owner_all);
    write_file_atomically(folder / "root.pem", root.pem());
    // The offline folder's copy tells a renewal there what the terms were.
    write_file_atomically(folder / "keys" / kServersFile, servers, kPrivate);
  }
  write_file_atomically(offline / "keys" / kRootKeyFile, root_key.pem(), kPrivate);
  write_file_atomically(offline / "keys" / kCoreFile, core_key.pem() + core.pem(), kPrivate);
}

Keyring::Keyring(const fs::path& site)
    : folder_(site / "keys"),
      root_(Certificate::from_pem(read_file(site / "root.pem"), (site / "root.pem").string())) {}

std::shared_ptr<const ServerKeys> Keyring::server_keys() {
  const fs::path file = folder_ / kServersFile;
  try {
    std::string text = read_file(file);
    const std::lock_guard lock(mutex_);
    if (!loaded_ || text != seen_text_) {
      seen_text_ = std::move(text);
      auto keys = std::make_shared<const ServerKeys>(parse_server_keys(seen_text_, file, root_));
      if (const WallTime now = wall_now(); loaded_ && keys->not_after <= now && now < loaded_->not_after) {
        throw Error("{} expired on {}", file.string(), format_iso(keys->not_after));
      }
      loaded_ = std::move(keys);
      complaint_.clear();
    }
    return loaded_;
  } catch (const Error& error) {
    constexpr const char* kRemedy =
        "Put this lab's own back, or make a new one with pleat-server renew where the root's key is";
    const std::lock_guard lock(mutex_);
    if (!loaded_) {
      throw Error("{}. {}", error.what(), kRemedy);
    }
    if (std::exchange(complaint_, error.what()) != error.what()) {
      log::error("{}. The keys read earlier stay in use, but the server could not start again. {}",
                 error.what(), kRemedy);
    }
    return loaded_;
  }
}

bool Keyring::has_core_key() const {
  return fs::exists(folder_ / kCoreFile);
}

protocol::Signer Keyring::core_signer() const {
  const fs::path file = folder_ / kCoreFile;
  const std::vector<std::string> pem = pem_blocks(read_offline_key(file), 2, file);
  return {PrivateKey::from_pem(pem[0], file.string()), pem[1], ""};
}

void Keyring::renew(const KeyTerms& terms, WallTime now) const {
  const fs::path file = folder_ / kRootKeyFile;
  const PrivateKey root_key = PrivateKey::from_pem(read_offline_key(file), file.string());
  if (root_key.public_key().id() != root_.certificate().public_key().id()) {
    throw Error("{} is not the key of this lab's root.pem", file.string());
  }
  write_file_atomically(folder_ / kServersFile, make_server_keys(root_.certificate(), root_key, terms, now),
                        kPrivate);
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
  if (!fs::exists(folder_ / kRootKeyFile)) {
    return false;
  }
  renew(last_terms(), now);
  return true;
}

}  // namespace pleat::server
