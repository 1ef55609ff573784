// Loads OpenMM's plugins one platform at a time, so that a driver which is not needed is never opened.
#pragma once

#include <string>

#include <openmm/Platform.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"

namespace pleat::core {

/// A platform cannot be used on this machine, whatever the unit.
class Unavailable : public Error {
 public:
  Unavailable(const std::string& reason, std::string remedy)
      : Error("{}", reason), remedy_(std::move(remedy)) {}
  const std::string& remedy() const { return remedy_; }

 private:
  std::string remedy_;
};

/// Loads the CPU platform, and the AMOEBA and Drude forces for it and for Reference. Call it first, and once.
/// `home` is the core's folder.
void load_host_plugins(const fs::path& home);

/// Throws Unavailable, with the loader's error, if the platform's plugin cannot be loaded.
OpenMM::Platform& load_platform(const fs::path& home, const std::string& name);

/// Null unless it is loaded.
OpenMM::Platform* find_platform(const std::string& name);

}  // namespace pleat::core
