#include "pleat/server/keyring.h"

#include <vector>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/crypto/hash.h"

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
    throw Error("{} is needed to sign this. Put it back, at least for this command", file.string());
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

}  // namespace

void Keyring::create(const fs::path& site, const KeyTerms& terms, WallTime now) {
  const WallTime start = now - kBackdating;
  const PrivateKey root_key = PrivateKey::generate(terms.bits);
  const PrivateKey core_key = PrivateKey::generate(terms.bits);
  const Certificate root = Certificate::self_signed(
      {"Pleat project root " + to_hex(crypto::random_bytes(4)), "", true, start, now + kCentury}, root_key);
  const Certificate core =
      root.issue({"Pleat cores", "core", false, start, now + kCentury}, core_key.public_key(), root_key);
  const std::string servers = make_server_keys(root, root_key, terms, now);

  const fs::path folder = site / "keys";
  make_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  write_file_atomically(folder / kRootKeyFile, root_key.pem(), kPrivate);
  write_file_atomically(folder / kCoreFile, core_key.pem() + core.pem(), kPrivate);
  write_file_atomically(folder / kServersFile, servers, kPrivate);
  write_file_atomically(site / "root.pem", root.pem());
}

Keyring::Keyring(const fs::path& site)
    : folder_(site / "keys"),
      root_(Certificate::from_pem(read_file(site / "root.pem"), (site / "root.pem").string())) {}

std::shared_ptr<const ServerKeys> Keyring::server_keys() {
  const fs::path file = folder_ / kServersFile;
  std::string text = read_file(file);
  const std::lock_guard lock(mutex_);
  if (!loaded_ || text != loaded_text_) {
    const std::vector<std::string> pem = pem_blocks(text, 4, file);
    const std::string what = file.string();
    const PrivateKey ws_key = PrivateKey::from_pem(pem[2], what);
    loaded_ = std::make_shared<ServerKeys>(
        ServerKeys{{PrivateKey::from_pem(pem[0], what), pem[1], ""},
                   {ws_key, pem[3], pem[1]},
                   {ws_key, Certificate::from_pem(pem[3], what), Certificate::from_pem(pem[1], what)}});
    loaded_text_ = std::move(text);
  }
  return loaded_;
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
    throw Error("{} is not the key of this project's root.pem", file.string());
  }
  write_file_atomically(folder_ / kServersFile, make_server_keys(root_.certificate(), root_key, terms, now),
                        kPrivate);
}

}  // namespace pleat::server
