// The options as typed values. docs/configuration.md says what each does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/log.h"
#include "pleat/client/config/address_list.h"
#include "pleat/client/config/config.h"
#include "pleat/client/config/desktop.h"
#include "pleat/client/config/web.h"

namespace pleat::config {

enum class SandboxMode { kAuto, kRequired, kOff, kPartial };
enum class CorePriority { kIdle, kLow, kNormal };

enum class Power { kLight, kMedium, kFull };

/// For an option that means something else inside a slot than outside.
template <typename Value>
struct SlotValue {
  Value value{};
  /// It stands inside the slot.
  bool is_own = false;
};

struct SlotSettings {
  bool pause_on_start = false;
  /// FAHClient's saved pause.
  SlotValue<bool> paused;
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

  Power power = Power::kFull;
  Rules cpu_rules;
  Rules gpu_rules;
  /// Each is absent for auto.
  std::optional<bool> blocking_sync;
  std::optional<int> units_per_gpu;
  bool fast_path = true;
  /// In bytes a second; 0 for no limit.
  SlotValue<std::uint64_t> download_rate;
  SlotValue<std::uint64_t> upload_rate;
  /// A program and its arguments, or nothing.
  std::vector<std::string> hook;

  const Rules& rules(SlotType type) const { return type == SlotType::kGpu ? gpu_rules : cpu_rules; }
};

struct DeclaredSlot {
  int id = 0;
  SlotType type = SlotType::kCpu;
  SlotSettings settings;
};

enum class Leaving { kNo, kFinish, kHandBack };

/// A lab to fold for, and who the volunteer is there.
struct LabSettings {
  std::string user;
  int team = 0;
  std::string passkey;
  /// fold-anon is false, and there is no user, team or passkey.
  bool lacks_identity = false;
  /// URLs with a scheme and no final slash.
  std::vector<std::string> assignment_servers;
  std::filesystem::path trust_root;
  std::filesystem::path tls_ca_file;
  std::string name;
  /// It has no <lab>. Its project key and excluded projects are each slot's, and not those below.
  bool is_main = false;
  /// 0 for a backup.
  int share = 0;
  Leaving leaving = Leaving::kNo;
  std::uint64_t project_key = 0;
  std::vector<int> exclude_projects;
};

/// How a job on a cluster ends.
struct BatchSettings {
  std::optional<Duration> max_run_time;
  /// Present with exit-when-no-work.
  std::optional<Duration> no_work_wait;
  /// Present with hand-back-on-exit.
  std::optional<Duration> hand_back_timeout;
};

enum class WebhookFormat { kAuto, kNtfy, kSlack, kDiscord };

struct AlertSettings {
  /// How long a slot may fail to fold; absent for never.
  std::optional<Duration> after;
  /// Empty for none.
  std::string webhook;
  WebhookFormat format = WebhookFormat::kAuto;
};

/// Who may reach the command port and the dashboard.
struct AccessSettings {
  AddressList allow;
  AddressList deny;
  AddressList allow_no_password;
  AddressList deny_no_password;
  std::string password;
};

struct CommandPortSettings {
  bool enabled = false;
  /// Empty to choose by `allow`.
  std::string address;
  int port = 0;
};

struct WebSettings {
  bool enabled = false;
  std::vector<ListenAddress> addresses;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
};

struct Settings {
  /// From the options outside every element, whether or not they name a lab.
  LabSettings lab;
  /// Those that are joined, the main one first.
  std::vector<LabSettings> labs;
  /// "%h" stands for the host name.
  std::string machine_name;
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
  BatchSettings batch;
  AlertSettings alerts;

  AccessSettings access;
  CommandPortSettings command_port;
  WebSettings web;

  bool gpu = true;
  bool smp = true;
  std::vector<std::string> exclude_gpus;
  bool opencl_cpu_devices = false;
  Duration probe_timeout{};
  Duration probe_interval{};
  std::filesystem::path sysfs_root;
  std::filesystem::path dev_root;
  std::string mps_control;

  SandboxMode sandbox = SandboxMode::kAuto;
  std::vector<std::string> sandbox_read_paths;

  log::Options log;
  /// config.xml and all that it includes. They may hold secrets.
  std::vector<std::filesystem::path> config_files;

  /// With none, slots are made from the devices, and take `automatic_slot`.
  std::vector<DeclaredSlot> slots;
  SlotSettings automatic_slot;

  /// Those of `automatic_slot` if no such slot is declared.
  const SlotSettings& slot(int id) const;
};

/// Whether a user, team or passkey is set.
bool has_identity(const Config& config);

Settings to_settings(const Config& config);

}  // namespace pleat::config
