#include "target.h"

namespace pleat {

Target::Target(const std::optional<std::string>& folder, const std::optional<std::string>& host) {
  if (folder && host) {
    throw UsageError("--data-directory and --host both name a daemon; give one of them");
  }
  if (folder || host) {
    named_ = host ? control::parse_host(*host) : control::DaemonAddress{*folder};
  }
}

std::optional<fs::path> Target::folder_with(const fs::path& file) const {
  if (named_) {
    return is_remote() ? std::nullopt : std::optional(named_->data_directory);
  }
  for (const fs::path& folder : control::usual_data_directories()) {
    if (std::error_code barred; fs::exists(folder / file, barred)) {
      return folder;
    }
  }
  return std::nullopt;
}

}  // namespace pleat
