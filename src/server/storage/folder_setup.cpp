#include "folder_setup.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"

namespace pleat::server {
namespace {

constexpr const char* kUnfinishedFile = "unfinished.conf";

/// The marker is written only into a folder that has none of these, so they are the marked command's own.
void remove_beginnings(const fs::path& folder) {
  for (const char* name : {kBackendsFile, "root.pem", "keys"}) {
    remove_tree(folder / name);
  }
}

}  // namespace

void found_site(const fs::path& folder, const Backends& backends, std::string_view purpose,
                const std::function<void()>& fill) {
  make_directories(folder);
  const fs::path marker = folder / kUnfinishedFile;
  if (!fs::exists(marker)) {
    require_no_site(folder);
  }
  const io::FileLock one_at_a_time = io::FileLock::on_folder(folder);
  // Hashed, since a URL may hold a password.
  const std::string text = fmt::format(
      "format = 1\ncommand = {}\n",
      to_hex(crypto::sha256(fmt::format("{}\n{}\n{}", purpose, backends.database, backends.store))));
  const bool marked = fs::exists(marker);
  const bool repeat = marked && read_file(marker) == text;
  const std::string location = backends.location(folder);
  if (!marked || (!repeat && fs::exists(folder / kDatabaseFile))) {
    require_no_site(folder);
  }
  if (!repeat || !Database::exists(location)) {
    Database::require_none(location);
    write_file_atomically(marker, text);
    remove_beginnings(folder);
    fill();
  }
  remove_tree(marker);
  sync_directory(folder);
}

void require_founded(const fs::path& folder) {
  if (fs::exists(folder / kUnfinishedFile)) {
    throw Error("the init or restore that makes {} has not finished. If it was cut short, run it again",
                folder.string());
  }
}

}  // namespace pleat::server
