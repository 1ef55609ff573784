// Which platforms to try, and which device each one is to open.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <openmm/Platform.h>

#include "process/session.h"

namespace pleat::core {

/// Settings that change how fast a GPU platform runs, and nothing of what it computes.
struct Tuning {
  bool disable_pme_stream = false;
  bool blocking_sync = false;

  bool operator==(const Tuning&) const = default;
};

struct PlatformOptions {
  /// Empty for mixed, or single on a device that has no doubles.
  std::string precision;
  /// Empty for the defaults.
  std::function<Tuning(const coreapi::Opened&)> tuning_for;
  /// Those that the project allows; empty for any. CPU stands for Reference too.
  std::vector<std::string> allowed;
};

/// A platform and a device on it.
struct Target {
  OpenMM::Platform* platform = nullptr;
  std::map<std::string, std::string> properties;
  /// In the driver's words.
  coreapi::Opened identity;
  /// "CUDA and gpu 0", as the log has it.
  std::string label;
  Tuning tuning;
  std::uint64_t memory_bytes = 0;

  /// With `tuning` among them.
  std::map<std::string, std::string> all_properties() const;
};

/// Whether it is CPU or Reference.
bool is_host_platform(std::string_view name);

/// Whether the platform lets the host choose between spinning and sleeping while it waits.
bool has_blocking_sync(std::string_view name);
/// Whether this process reaches its CUDA device through MPS. A client that finds none runs without, silently.
bool is_mps_client();

/// The threads for the CPU platform: the launch's, else one for each processor that this process may use.
int cpu_threads(const coreapi::Launch& launch);

/// Best first. The CPU platform has no double precision, so Reference takes its place for that. Throws a
/// Fault if -platform names none that the core has, or if the project allows none of the launch's.
std::vector<std::string> platform_order(const Session& session, const PlatformOptions& options);

/// Finds the launch's device through the platform's driver and loads the plugin, or throws Unavailable.
Target find_target(const Session& session, const std::string& platform, const PlatformOptions& options);

/// The same for CUDA on the fast path.
Target find_fast_target(const Session& session, const PlatformOptions& options);

/// "fast" or "stock", as checkpoints and results name the kernels.
std::string kernels_of(const coreapi::Opened& identity);

/// What a volunteer can do about an error from OpenMM on that platform.
std::string remedy_for_error(const Session& session, const std::string& platform, std::string_view error);

}  // namespace pleat::core
