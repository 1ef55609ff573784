// A lab that the volunteer has joined: whom the daemon trusts there, and as whom it folds.
#pragma once

#include "pleat/base/crypto/certificate.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/engine/ids.h"
#include "pleat/client/runner/data_directory.h"

namespace pleat::runner {

struct Lab : config::LabSettings {
  crypto::TrustRoot root;
  std::filesystem::path client_key;

  engine::LabId id() const { return root.certificate().fingerprint(); }
};

/// Nothing if none has been joined. Throws if the options name servers but no root certificate, or one that
/// cannot be read.
std::optional<Lab> load_lab(const config::Settings& settings);
/// Throws a FailureError if there is none.
Lab require_lab(const std::optional<Lab>& joined);

/// So that the lab's units can be finished and returned after another lab has been joined.
void keep_root(const DataDirectory& data, const Lab& lab);
/// An empty `id` means the one that is joined. One that has been left has no servers to ask for more work.
Lab find_lab(const DataDirectory& data, const engine::LabId& id, const std::optional<Lab>& joined);

}  // namespace pleat::runner
