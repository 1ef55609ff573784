#pragma once

#include "pleat/coreapi/launch.h"
#include "pleat/coreapi/manifest.h"

#include "client_link.h"
#include "journal.h"

namespace pleat::core {

/// What is fixed for one launch of the core.
struct Session {
  coreapi::Launch launch;
  /// The folder that holds FahCore_50.
  fs::path home;
  coreapi::Manifest manifest;
  Journal& journal;
  ClientLink& client;

  fs::path folder() const { return launch.directory; }
  fs::path work_folder() const { return folder() / kWorkFolder; }
};

}  // namespace pleat::core
