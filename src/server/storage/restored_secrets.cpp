#include "restored_secrets.h"

#include "pleat/base/text.h"

#include "key_files.h"

namespace pleat::server {

void revoke_restored_tokens(Database& database, const Report& report) {
  std::vector<std::string> names;
  for (const Token& token : database.tokens.all()) {
    database.tokens.remove(token.name);
    names.push_back(token.name);
  }
  if (!names.empty()) {
    report(fmt::format("The backup's tokens are revoked ({}). Make new ones with pleat-server add-token",
                       join(names, ", ")));
  }
}

void revoke_restored_keys(const fs::path& folder, WallTime now) {
  write_file_atomically(folder / kRestoredServersFile, read_file(folder / kServersFile), 0600);
  if (!fs::exists(folder / kRootKeyFile)) {
    remove_tree(folder / kServersFile);
    return;
  }
  Keyring keyring(folder);
  keyring.revoke({.servers = true, .core = true}, keyring.last_terms(), now);
  write_file_atomically(folder / kRestoredFile, restored_mark(keyring.root().certificate()), 0600);
}

std::string steps_after_revoking(const fs::path& folder) {
  if (!fs::exists(folder / kRootKeyFile)) {
    return fmt::format(
        "The backup's server keys may have been revoked since, so they are left out. Copy root.pem and {} "
        "from "
        "the folder of the offline keys to {}",
        kServersFile, folder.string());
  }
  return fmt::format(
      "The backup's keys may have been revoked since, so the servers' and the core's are replaced. The units "
      "that are out still count.\n"
      "If the lab has had a new root since, copy its latest root.pem and keys/ over those in {0}.\n"
      "If you keep the keys offline, run revoke-key --server --core there, and copy root.pem and "
      "keys/servers.pem here.\n"
      "No core runs or goes out until it is signed again. For each archive that you trust, run: "
      "pleat-server publish-core {0} ARCHIVE\n"
      "Add --beta for a beta, and leave out the withdrawn ones",
      folder.string());
}

}  // namespace pleat::server
