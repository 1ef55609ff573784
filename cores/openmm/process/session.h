#pragma once

#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/coreapi/manifest.h"

#include "client_link.h"
#include "core_log.h"

namespace pleat::core {

/// What is fixed for one launch of the core.
struct Session {
  coreapi::Launch launch;
  /// The folder that holds FahCore_50.
  fs::path home;
  coreapi::Manifest manifest;
  CoreLog& log;
  ClientLink& client;

  fs::path folder() const { return launch.directory; }
  fs::path work_folder() const { return folder() / kWorkFolder; }
};

}  // namespace pleat::core
