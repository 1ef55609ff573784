#include "pleat/client/config/saving.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/client/config/options.h"
#include "pleat/client/config/shown.h"
#include "pleat/system/io/ownership.h"

#include "old_copies.h"

namespace pleat::config {
namespace {

/// A new file may come to hold a passkey.
constexpr int kPrivate = 0600;

bool names_secret_option(std::string text) {
  for (std::size_t start = text.find("<!--"); start != std::string::npos; start = text.find("<!--", start)) {
    text.erase(start, std::min(text.find("-->", start), text.size()) - start + 1);
  }
  std::erase(text, '\0');
  return std::ranges::any_of(split(text, " \t\r\n<>/="), [](const std::string& word) {
    const Option* option = find_option(word);
    return option != nullptr && (option->type == Type::kSecret || option->type == Type::kPasskey);
  });
}

/// Where lines are skipped or cannot be read, an option's name is enough.
bool file_holds_secret(const fs::path& file) {
  std::string text;
  try {
    text = read_file(file, limits::kMessageBytes);
    const Config config = with_text({.home = file}, text);
    return holds_secret(config) || (!config.warnings.empty() && names_secret_option(text));
  } catch (const Error&) {
    return names_secret_option(text);
  }
}

void replace(const fs::path& file, const Config& config) {
  make_directories(file.parent_path());
  AtomicFile next(file, kPrivate);
  next.write(config.text);
  const fs::path draft = file.string() + ".tmp";
  const bool exists = fs::exists(file);
  const bool turns_private = io::is_public(file) && holds_secret(config);
  // Once a file of root's is private, the service can read it only as its own.
  io::copy_owner(exists && !(turns_private && io::belongs_to_root(file)) ? file : file.parent_path(), draft);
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
      keep_old_copy(config, old_text);
    }
    replace(file, config);
    return true;
  } catch (const std::runtime_error& error) {
    const auto* system = dynamic_cast<const SystemError*>(&error);
    throw Error("cannot save {}: {}. {}", config.home.string(), error.what(),
                system != nullptr && system->disk_full()
                    ? "Free some space on that disk, and try again"
                    : "Make its folder writable, or edit the file yourself");
  }
}

std::vector<std::string> protect_secrets(const Config& config) {
  std::vector<fs::path> files = config.included;
  files.push_back(config.home);
  std::vector<std::string> warnings;
  for (const fs::path& file : files) {
    if (!io::is_public(file) || !file_holds_secret(file)) {
      continue;
    }
    if (io::belongs_to_root(file)) {
      io::copy_owner(fs::absolute(file).parent_path(), file);
    }
    if (!io::make_private(file)) {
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
