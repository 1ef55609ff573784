// A lab that the volunteer has joined: whom the daemon trusts there, and as whom it folds.
#pragma once

#include "pleat/base/crypto/certificate.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/engine/ids.h"

namespace pleat::runner {

struct Lab : config::LabSettings {
  crypto::TrustRoot root;
  std::filesystem::path client_key;

  engine::LabId id() const { return root.certificate().fingerprint(); }
};

/// Nothing if none has been joined. Throws if the options name servers but no root certificate, or one that
/// cannot be read.
std::optional<Lab> load_lab(const config::Settings& settings);

}  // namespace pleat::runner
