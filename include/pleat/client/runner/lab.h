// A lab that the volunteer has joined: whom the daemon trusts there, and as whom it folds.
#pragma once

#include "pleat/base/crypto/certificate.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/engine/ids.h"
#include "pleat/client/runner/data_directory.h"

namespace pleat::runner {

/// What a trust-root file holds.
struct JoinedRoots {
  /// Throws unless the file begins with a certificate.
  static JoinedRoots read(const std::filesystem::path& file);
  std::string text() const;

  /// The lab is known by it for good, so that its units, key and history stay its own.
  crypto::Certificate first;
  /// The one whose fingerprint the volunteer last gave. The lab's statements must follow from it.
  crypto::Certificate latest;
};

struct Lab : config::LabSettings {
  crypto::TrustRoot root;
  /// Holds its client key, its cores and their caches.
  DataDirectory home;
  /// JoinedRoots::latest.
  crypto::Certificate anchor = root.certificate();

  engine::LabId id() const { return root.certificate().fingerprint(); }
};

using Labs = std::vector<Lab>;

/// Those of `settings.labs`, in order. Throws if one has no root certificate that can be read, or if two have
/// the same root or name.
Labs load_labs(const config::Settings& settings);
std::vector<engine::LabId> ids_of(const Labs& labs);

/// So that the lab's units can be finished and returned even if it is taken out of the options.
void keep_root(const DataDirectory& data, const Lab& lab);
/// An empty `id` means the first that is joined. One that is not joined has no servers to ask for more work.
Lab find_lab(const DataDirectory& data, const engine::LabId& id, const Labs& joined);

}  // namespace pleat::runner
