// Publishes cores, and picks one for a client.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pleat/coreapi/manifest.h"
#include "pleat/protocol/messages.h"
#include "pleat/server/site.h"

namespace pleat::server {

/// Checks the archive, repacks it with the project's root beside the executable, and signs it.
CoreRecord publish_core(Site& site, const fs::path& archive);

struct CoreChoice {
  CoreRecord core;
  /// The GPU's id; nothing for CPU work.
  std::optional<std::string> gpu;
};

/// Serves the first GPU that a core fits, else the CPUs. Takes the newest version that fits, and of its
/// variants one that bundles a fitting CUDA, else one that fits the host's CUDA, else one with HIP or OpenCL.
/// `cores` has the latest published first.
std::variant<CoreChoice, coreapi::Misfit> choose_core(const std::vector<CoreRecord>& cores,
                                                      const protocol::Request& request);

}  // namespace pleat::server
