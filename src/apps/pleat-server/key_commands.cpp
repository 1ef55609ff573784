// The commands that need the root's or the core's key. They work in the folder of the offline keys too.
#include <array>

#include "pleat/base/text.h"
#include "pleat/server/cores/cores.h"

#include "commands.h"

namespace pleat::server {

KeyOptions::KeyOptions(CommandLine& line) {
  line.number("--key-bits", bits, 2048, 8192);
  line.number("--days", days, 1, 36500);
}

KeyTerms KeyOptions::over(const KeyTerms& usual) const {
  return {static_cast<int>(bits.value_or(usual.bits)),
          std::chrono::days(days.value_or(usual.lifetime.count()))};
}

namespace {

constexpr const char* kSignCoresAgain =
    "No core runs or goes out until it is signed again. Run publish-core, after sign-core if the keys are "
    "offline, on "
    "archives that you trust. The units that are out then go on from their checkpoints.";

fs::path folder_with_keys(const Place& place) {
  if (!fs::exists(place.local_folder() / "root.pem")) {
    throw Error("{} is not a server's folder, nor one of offline keys: it has no root.pem",
                place.folder.string());
  }
  return place.folder;
}

void sign(CommandLine& line) {
  fs::path out;
  line.text("--out", out, Need::kRequired);
  Place place(line);
  fs::path archive;
  line.word("ARCHIVE", archive);
  line.parse();
  fmt::print("Signed. Give {} to publish-core, with its .crt and .sig beside it\n",
             sign_core(Keyring(folder_with_keys(place)), archive, out).string());
}

void renew(CommandLine& line) {
  KeyOptions options(line);
  Place place(line);
  line.parse();
  const fs::path folder = folder_with_keys(place);
  Keyring keyring(folder);
  keyring.renew(options.over(keyring.last_terms()), wall_now());
  fmt::print(
      "The servers have new keys, valid until {}. A running server uses them at once; copy {} to any that "
      "has "
      "another folder\n",
      format_iso(keyring.server_keys()->not_after), (folder / "keys/servers.pem").string());
}

void revoke_key(CommandLine& line) {
  KeyOptions options(line);
  Revocation which;
  line.flag("--server", which.servers);
  line.flag("--core", which.core);
  Place place(line);
  line.parse();
  if (!which.servers && !which.core) {
    throw UsageError("say which key is to be revoked: --server, --core or both");
  }
  const fs::path folder = folder_with_keys(place);
  Keyring keyring(folder);
  const KeyTerms terms = options.over(keyring.last_terms());
  keyring.revoke(which, terms, wall_now());
  fmt::print(
      "Revoked and replaced {}.\nThe statement is in {}. A running server uses it at once; copy it to any "
      "that has "
      "another folder.\n",
      !which.core     ? "the servers' keys"
      : which.servers ? "the servers' keys and the core's"
                      : "the core's key",
      (folder / "keys/servers.pem").string());
  if (which.core) {
    print_line(kSignCoresAgain);
  }
}

/// Clients follow only one successor of a root, so a second would lose those that had heard of the first.
void require_latest_root(const Keyring& keyring, const std::optional<std::string>& published) {
  if (!published && keyring.root_is_restored()) {
    throw Error(
        "this root came from a backup, and no client would follow if the lab has had a later one. Nothing "
        "was "
        "changed. Add --from with the fingerprint that you last published");
  }
  if (published && to_lower(trim(*published)) != keyring.root().certificate().fingerprint()) {
    throw Error(
        "this folder's root does not have that fingerprint, so nothing was changed. Copy the lab's latest "
        "root.pem and keys/ over this folder's. If they are lost, use --without-former-key");
  }
}

void new_root(CommandLine& line) {
  KeyOptions options(line);
  FormerRoot former = FormerRoot::kSigns;
  line.flag("--without-former-key", [&] { former = FormerRoot::kIsLost; });
  std::optional<std::string> published;
  line.text("--from", published);
  Place place(line);
  line.parse();
  const fs::path folder = folder_with_keys(place);
  Keyring keyring(folder);
  if (former == FormerRoot::kSigns) {
    require_latest_root(keyring, published);
  }
  keyring.replace_root(former, options.over(keyring.last_terms()), wall_now());
  fmt::print(
      "The lab has a new root, and new keys under it.\nFingerprint (SHA-256): {}\n{}\n"
      "Copy {} and {} to any server that has another folder, and back up {} afresh.\n{}\n",
      keyring.root().certificate().fingerprint(),
      former == FormerRoot::kSigns
          ? "Clients follow by themselves. New volunteers, and clients of version 0.1.0, need that "
            "fingerprint."
          : "No client can follow. Every volunteer must join again with that fingerprint.",
      (folder / "root.pem").string(), (folder / "keys/servers.pem").string(), (folder / "keys").string(),
      kSignCoresAgain);
}

constexpr std::array<Command, 4> kKeyCommands{{
    {"sign-core", "KEYS ARCHIVE --out DIR", "Sign a core in the folder of the offline keys", "", sign},
    {"renew", "DIR [--days N] [--key-bits N]",
     "Give the servers new keys and certificates, by default on the same terms", "", renew},
    {"revoke-key", "DIR [--server] [--core]", "Revoke keys that may have been stolen, and issue others", R"(
  --server      Every key that the servers have had
  --core        The key that signs cores
  --days N      How long the servers' new certificates last; by default as long as before
  --key-bits N  The size of the new keys
)",
     revoke_key},
    {"new-root", "DIR [--without-former-key]",
     "Move the lab to a new root, with its projects and the units that are out", R"(
  --from FINGERPRINT    The one that you last published, which must be this folder's. Needed after a restore
  --without-former-key  For a root whose key is lost. Volunteers must then join again
  --days N              How long the servers' new certificates last; by default as long as before
  --key-bits N          The size of the new keys
)",
     new_root},
}};

}  // namespace

std::span<const Command> key_commands() {
  return kKeyCommands;
}

}  // namespace pleat::server
