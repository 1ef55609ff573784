// Which daemon the command line means.
#pragma once

#include <optional>

#include "pleat/base/error.h"
#include "pleat/client/control/client.h"

namespace pleat {

class Target {
 public:
  /// The values of --data-directory and --host.
  Target(const std::optional<std::string>& folder, const std::optional<std::string>& host);

  /// Looks for one if none was named.
  control::DaemonAddress daemon() const { return named_ ? *named_ : control::find_daemon(); }
  bool is_remote() const { return named_ && !named_->host.empty(); }
  /// The folder that was named, or else the first usual one that holds `file`.
  std::optional<fs::path> folder_with(const fs::path& file) const;

 private:
  std::optional<control::DaemonAddress> named_;
};

}  // namespace pleat
