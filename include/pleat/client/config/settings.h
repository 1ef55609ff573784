// The options as typed values. docs/configuration.md says what each does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/log.h"
#include "pleat/client/config/config.h"

namespace pleat::config {

enum class SandboxMode { kAuto, kRequired, kOff, kPartial };
enum class CorePriority { kIdle, kLow, kNormal };

struct SlotSettings {
  bool pause_on_start = false;
  /// Only the slot's own limit; 0 for none.
  int max_units = 0;
  std::optional<int> next_unit_percentage;
  /// 0 for automatic.
  int cpus = 0;
  bool cuda = true;
  std::string cause;
  bool beta = false;
  std::uint64_t project_key = 0;
  std::vector<int> exclude_projects;
  int checkpoint_minutes = 15;
  CorePriority core_priority = CorePriority::kIdle;
  std::vector<std::string> extra_core_args;

  std::string gpu_id;
  std::optional<int> gpu_index;
  std::optional<int> cuda_index;
  std::optional<int> opencl_index;
  std::optional<int> pci_bus;
  std::optional<int> pci_slot;

  /// All that was given inside the slot, for the parts that read their own options with a Lookup.
  Values own;
};

struct DeclaredSlot {
  int id = 0;
  SlotType type = SlotType::kCpu;
  SlotSettings settings;
};

struct Settings {
  std::string user;
  int team = 0;
  std::string passkey;
  /// fold-anon is false, and there is no user, team or passkey.
  bool lacks_identity = false;

  /// URLs with a scheme and no final slash.
  std::vector<std::string> assignment_servers;
  std::filesystem::path trust_root;
  std::filesystem::path data_directory;

  /// Empty unless proxy-enable is set.
  std::string proxy;
  std::string proxy_user;
  std::string proxy_password;
  std::filesystem::path tls_ca_file;
  Duration network_timeout{};

  int max_units = 0;
  bool exit_when_done = false;
  int max_unit_errors = 0;
  Duration max_shutdown_wait{};
  Duration stall_timeout{};
  std::uint64_t min_free_bytes = 0;

  bool gpu = true;
  bool smp = true;
  std::vector<std::string> exclude_gpus;
  bool opencl_cpu_devices = false;
  Duration probe_timeout{};
  Duration probe_interval{};
  std::filesystem::path sysfs_root;
  std::filesystem::path dev_root;

  SandboxMode sandbox = SandboxMode::kAuto;
  std::vector<std::string> sandbox_read_paths;

  log::Options log;
  /// config.xml and all that it includes. They may hold secrets.
  std::vector<std::filesystem::path> config_files;

  /// With none, slots are made from the devices, and take `automatic_slot`.
  std::vector<DeclaredSlot> slots;
  SlotSettings automatic_slot;

  /// All that was given outside the slots, likewise.
  Values values;
};

/// Whether a user, team or passkey is set.
bool has_identity(const Config& config);

Settings to_settings(const Config& config);

}  // namespace pleat::config
