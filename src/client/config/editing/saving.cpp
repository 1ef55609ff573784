#include "pleat/client/config/saving.h"

#include <sys/stat.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/rotation.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/config/shown.h"

namespace pleat::config {
namespace {

/// A new file may come to hold a passkey.
constexpr int kPrivate = 0600;

/// So that what root saves still belongs to the service's user. Others may at most keep the group.
void copy_owner(const fs::path& from, const fs::path& to) {
  struct stat status {};
  if (stat(from.c_str(), &status) == 0 && lchown(to.c_str(), status.st_uid, status.st_gid) != 0) {
    [[maybe_unused]] const int refused = lchown(to.c_str(), static_cast<uid_t>(-1), status.st_gid);
  }
}

void back_up(const Config& config, const std::string& old_text) {
  const Lookup option(config.values);
  if (!option.flag("config-rotate")) {
    return;
  }
  const fs::path folder = to_settings(config).data_directory / option.text("config-rotate-dir");
  const bool is_new = !fs::exists(folder);
  const fs::path copy = next_version(config.home, folder);
  if (is_new) {
    copy_owner(folder.parent_path(), folder);
  }
  write_file_atomically(copy, old_text, kPrivate);
  copy_owner(folder, copy);
  prune_versions(config.home, folder, option.integer("config-rotate-max"));
}

bool is_public(const fs::path& file) {
  return fs::is_regular_file(file) &&
         (fs::status(file).permissions() & fs::perms::others_read) != fs::perms::none;
}

/// A file that has just been changed for a bad one is looked at again when it is mended.
bool file_holds_secret(const fs::path& file) {
  try {
    return holds_secret(with_text({.home = file}, read_file(file, limits::kMessageBytes)));
  } catch (const Error&) {
    return false;
  }
}

void replace(const fs::path& file, const Config& config) {
  make_directories(file.parent_path());
  AtomicFile next(file, kPrivate);
  next.write(config.text);
  const fs::path draft = file.string() + ".tmp";
  const bool exists = fs::exists(file);
  const bool turns_private = is_public(file) && holds_secret(config);
  // Once a file of root's is private, the service can read it only as its own.
  struct stat status {};
  const bool is_roots = stat(file.c_str(), &status) == 0 && status.st_uid == 0;
  copy_owner(exists && !(turns_private && is_roots) ? file : file.parent_path(), draft);
  if (exists && !turns_private) {
    std::error_code unsupported;
    fs::permissions(draft, fs::status(file).permissions(), unsupported);
  }
  next.commit();
}

}  // namespace

bool save_config(const Config& config) {
  try {
    const fs::path file = fs::weakly_canonical(config.home);
    if (fs::exists(file)) {
      const std::string old_text = read_file(file);
      if (old_text == config.text) {
        return false;
      }
      back_up(config, old_text);
    }
    replace(file, config);
    return true;
  } catch (const std::runtime_error& error) {
    throw Error("cannot save {}: {}. Make its folder writable, or edit the file yourself",
                config.home.string(), error.what());
  }
}

std::vector<std::string> protect_secrets(const Config& config) {
  std::vector<fs::path> files = config.included;
  files.push_back(config.home);
  std::vector<std::string> warnings;
  for (const fs::path& file : files) {
    if (is_public(file) && file_holds_secret(file) && chmod(file.c_str(), kPrivate) != 0) {
      warnings.push_back(
          fmt::format("Every user may read {}, which holds a passkey or another secret. Run "
                      "chmod o-r on it",
                      file.string()));
    }
  }
  return warnings;
}

Config edit_file(const Config& config, const std::vector<Edit>& edits) {
  Config edited = apply_edits(config, edits, Reach::kLocal);
  if (edited.text != config.text) {
    save_config(edited);
  }
  return edited;
}

}  // namespace pleat::config
