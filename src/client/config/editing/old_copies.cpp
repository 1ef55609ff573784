#include "old_copies.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/rotation.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/settings.h"
#include "pleat/system/io/ownership.h"

namespace pleat::config {
namespace {

/// Empty if it cannot be read as options.
Config as_options(const Config& config, const std::string& text) {
  try {
    return with_text({.home = config.home}, text);
  } catch (const Error&) {
    return {};
  }
}

std::vector<LabConfig> labs_left(const Config& before, const Config& after) {
  const std::vector<LabConfig> staying = all_labs(after);
  std::vector<LabConfig> left = all_labs(before);
  std::erase_if(left, [&](const LabConfig& lab) {
    return Lookup(lab.values).text("leave") == "no" ||
           std::ranges::count(staying, lab.name, &LabConfig::name) > 0;
  });
  return left;
}

bool has_secret(const Config& copy, const LabConfig& lab) {
  const auto has_key = [](const auto& element) { return element.values.contains("project-key"); };
  return !Lookup(lab.values).text("passkey").empty() || has_key(lab) ||
         (lab.name == main_lab_name(copy.values) && std::ranges::any_of(copy.slots, has_key));
}

/// The lab may have had another name or passkey then, or the passkey may have been set before it was joined.
bool holds_secret_of(const LabConfig& left, const Config& config, const std::string& text) {
  const Lookup option(left.values);
  std::string letters = to_lower(text);
  std::erase(letters, '\0');
  if (const std::string passkey = to_lower(option.text("passkey"));
      !passkey.empty() && letters.find(passkey) != std::string::npos) {
    return true;
  }
  const Config copy = as_options(config, text);
  return std::ranges::any_of(all_labs(copy), [&](const LabConfig& lab) {
    return (lab.name == left.name || Lookup(lab.values).text("trust-root") == option.text("trust-root")) &&
           has_secret(copy, lab);
  });
}

void write_copy(const Config& config, const fs::path& folder, const std::string& text) {
  const bool is_new = !fs::exists(folder);
  const fs::path copy = next_version(config.home, folder);
  if (is_new) {
    io::copy_owner(folder.parent_path(), folder);
  }
  write_file_atomically(copy, text, 0600);
  io::copy_owner(folder, copy);
  prune_versions(config.home, folder, Lookup(config.values).integer("config-rotate-max"));
}

}  // namespace

void keep_old_copy(const Config& config, const std::string& old_text) {
  const Lookup option(config.values);
  const std::string name = option.text("config-rotate-dir");
  const fs::path folder = to_settings(config).data_directory / name;
  bool is_wanted = option.flag("config-rotate");
  for (const LabConfig& left : labs_left(as_options(config, old_text), config)) {
    is_wanted = is_wanted && !holds_secret_of(left, config, old_text);
    // With no daemon to name the data directory, pleatctl keeps them beside the file.
    for (const fs::path& place : {folder, config.home.parent_path() / name}) {
      for (const fs::path& copy : kept_versions(config.home, place)) {
        if (holds_secret_of(left, config, read_file(copy))) {
          remove_tree(copy);
        }
      }
    }
  }
  if (is_wanted) {
    write_copy(config, folder, old_text);
  }
}

}  // namespace pleat::config
