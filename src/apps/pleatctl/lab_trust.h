// What a machine must trust to fold for a lab: its root certificate, and whoever vouches for its TLS.
#pragma once

#include <optional>
#include <string>

#include "pleat/base/crypto/certificate.h"
#include "pleat/base/files.h"
#include "pleat/client/runner/membership.h"

namespace pleat {

struct Trust {
  crypto::Certificate root;
  /// What TLS needs beyond the options that the daemon has; may be empty.
  std::string authorities;
};

/// Fetches the lab's root, and throws unless it has that fingerprint. The daemon does not share this
/// command's variables, so SSL_CERT_FILE counts as `authority`, if it is needed.
Trust establish_trust(const runner::Invitation& invitation, const config::Settings& settings,
                      const std::optional<fs::path>& authority);

}  // namespace pleat
