#include "pleat/config/saving.h"

#include <sys/stat.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/rotation.h"
#include "pleat/config/lookup.h"
#include "pleat/config/settings.h"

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

void replace(const fs::path& file, const std::string& text) {
  make_directories(file.parent_path());
  AtomicFile next(file, kPrivate);
  next.write(text);
  const fs::path draft = file.string() + ".tmp";
  const bool exists = fs::exists(file);
  copy_owner(exists ? file : file.parent_path(), draft);
  if (exists) {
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
    replace(file, config.text);
    return true;
  } catch (const std::runtime_error& error) {
    throw Error("cannot save {}: {}. Make its folder writable, or edit the file yourself",
                config.home.string(), error.what());
  }
}

Config edit_file(const Config& config, const std::vector<Edit>& edits) {
  Config edited = apply_edits(config, edits, Reach::kLocal);
  if (edited.text != config.text) {
    save_config(edited);
  }
  return edited;
}

}  // namespace pleat::config
