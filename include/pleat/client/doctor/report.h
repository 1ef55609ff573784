// What `pleatctl doctor` says: each device, the platform it would use, and each problem with its fix.
#pragma once

#include <optional>
#include <string>

#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/host/gpus/devices.h"
#include "pleat/host/gpus/plan.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/sandbox/sandbox.h"

namespace pleat::doctor {

struct Report {
  host::System system;
  host::Inventory inventory;
  std::optional<coreapi::Manifest> core;
  sandbox::Support sandbox;

  /// Whether every GPU that is present has a platform. A driver that crashes, hangs or cannot load while no
  /// GPU is known may be hiding one, so that is not healthy either.
  bool healthy() const;
};

/// The card's own problems, then the reasons for the platforms that `plan` skips.
std::vector<host::Problem> all_problems(const host::Gpu& gpu, const host::Plan& plan);

std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace pleat::doctor
