// A core's command line and files: Folding@home v8's contract, plus arguments that other cores ignore.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::coreapi {

inline constexpr int kOpenMmCoreType = 0x50;

/// "FahCore_50"
std::string executable_name(int core_type);

// Files in the unit's folder.
inline constexpr const char* kUnitFile = "wudata_01.dat";
inline constexpr const char* kResultFile = "wuresults_01.dat";
inline constexpr const char* kInfoFile = "wuinfo_01.dat";
inline constexpr const char* kLogFile = "logfile_01.txt";

enum class Task {
  kFold,
  /// -self-test: run the known-answer test on the device, in an empty folder.
  kSelfTest,
  /// -hand-back: pack the last checkpoint as the result, for another client to continue. Opens no device.
  kHandBack,
};

struct ApiIndex {
  int platform = 0;
  int device = 0;

  bool operator==(const ApiIndex&) const = default;
};

/// A core finds the card by UUID, else by PCI address, and trusts the indices only when it is given neither.
struct GpuChoice {
  std::string uuid;
  /// -gpu-pci DDDD:BB:SS.F
  std::string pci;
  /// nvidia, amd or intel
  std::string vendor;
  /// An API that is absent here is not to be used.
  std::optional<ApiIndex> cuda;
  std::optional<ApiIndex> hip;
  std::optional<ApiIndex> opencl;

  bool operator==(const GpuChoice&) const = default;
};

struct Launch {
  Task task = Task::kFold;
  /// The unit's folder, relative to the working directory. May start with "-".
  std::string directory;
  int lifeline_pid = 0;
  /// Threads for a CPU unit; 0 when not given.
  int cpus = 0;
  std::optional<GpuChoice> gpu;
  /// -checkpoint: the most wall time between checkpoints.
  double checkpoint_minutes = 15;
  /// -hold: get ready, then wait for the channel's "go".
  bool hold = false;
  /// -shared: it runs under MPS, where a neighbour's fault can reach it, so a failure spends no retry.
  bool shared = false;
  /// -blocking-sync: wait for the GPU asleep, whatever that costs in speed.
  bool blocking_sync = false;
  /// -disable-fast-path clears it: use only OpenMM's own kernels.
  bool fast_path = true;

  /// -inputs DIR: fold these unsigned files instead of wudata_01.dat.
  std::string inputs;
  /// -platform NAME: use only this OpenMM platform.
  std::string platform;
  /// -steps N: replaces numSteps of a local unit.
  std::optional<std::int64_t> steps;
  /// -temperature KELVIN: a local unit draws fresh velocities, as a clone's first generation does.
  std::optional<double> velocity_temperature;
  /// -keep-velocities: a local unit starts with its state's velocities even if they are all 0.
  bool keep_velocities = false;
  /// -keep-outputs: an output file that has changed is a person's edit, and must not be folded again.
  bool keep_outputs = false;
  /// -allow-mixed: a local unit that asks for double precision may use the CPU platform, as a trial needs.
  bool allow_mixed = false;

  bool operator==(const Launch&) const = default;
};

std::vector<std::string> to_arguments(const Launch& launch);
/// Skips arguments that it does not know. Throws on a bad value or a missing -dir.
Launch parse_arguments(const std::vector<std::string>& arguments);

/// The contents of wuinfo_01.dat.
struct UnitInfo {
  int core_type = 0;
  std::uint32_t total = 0;
  std::uint32_t done = 0;
};

std::string encode(const UnitInfo& info);
/// Nothing if the file is short or its counts make no sense.
std::optional<UnitInfo> decode_unit_info(std::string_view bytes);

}  // namespace pleat::coreapi
