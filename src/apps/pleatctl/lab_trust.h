// What a machine must trust to fold for a lab: its root certificate, and whoever vouches for its TLS.
#pragma once

#include <optional>
#include <string>

#include "pleat/base/files.h"
#include "pleat/client/runner/membership.h"

namespace pleat {

struct Trust {
  runner::JoinedRoots roots;
  /// What TLS needs beyond the options that the daemon has; may be empty.
  std::string authorities;
};

/// Calls runner::fetch_roots(). The daemon does not share this
/// command's variables, so SSL_CERT_FILE counts as `authority`, if it is needed.
Trust establish_trust(const runner::Invitation& invitation, const config::Settings& settings,
                      const std::string& name, const std::optional<fs::path>& authority);

}  // namespace pleat
