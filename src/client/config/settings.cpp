#include "pleat/client/config/settings.h"

#include <algorithm>

#include "pleat/base/enum_names.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/length.h"
#include "pleat/client/config/lookup.h"
#include "pleat/system/io/conventions.h"
#include "pleat/system/net/url.h"

namespace pleat::config {
namespace {

constexpr EnumNames<SandboxMode, 4> kSandboxModes{{"auto", "required", "off", "partial"}};
constexpr EnumNames<CorePriority, 3> kPriorities{{"idle", "low", "normal"}};
constexpr EnumNames<Power, 3> kPowers{{"light", "medium", "full"}};
constexpr EnumNames<WebhookFormat, 4> kWebhookFormats{{"auto", "ntfy", "slack", "discord"}};
constexpr EnumNames<Leaving, 3> kLeavings{{"no", "finish", "hand-back"}};

std::vector<int> excluded_projects(const Lookup& option) {
  std::vector<int> projects;
  for (const std::string& project : option.list("exclude-projects")) {
    projects.push_back(parse_number<int>(project).value());
  }
  return projects;
}

WebhookFormat webhook_format(const Lookup& option) {
  const WebhookFormat chosen = kWebhookFormats.parse(option.text("webhook-format"));
  const std::string host = "." + to_lower(net::Url::parse(option.text("webhook")).value_or(net::Url{}).host);
  return chosen != WebhookFormat::kAuto                                        ? chosen
         : host.ends_with(".slack.com")                                        ? WebhookFormat::kSlack
         : host.ends_with(".discord.com") || host.ends_with(".discordapp.com") ? WebhookFormat::kDiscord
                                                                               : WebhookFormat::kNtfy;
}

bool names_volunteer(const Lookup& option) {
  return to_lower(option.text("user")) != "anonymous" || option.integer("team") != 0 ||
         !option.text("passkey").empty();
}

LabSettings to_lab_settings(const LabConfig& lab, const Config& config) {
  const Lookup option(lab.values);
  return {.user = option.text("user"),
          .team = option.integer("team"),
          .passkey = option.text("passkey"),
          .lacks_identity = !Lookup(config.values).flag("fold-anon") && !names_volunteer(option),
          .assignment_servers = option.list("assignment-servers"),
          .trust_root = option.text("trust-root"),
          .tls_ca_file = option.text("tls-ca-file"),
          .name = lab.name,
          .share = option.integer("share"),
          .leaving = kLeavings.parse(option.text("leave")),
          .project_key = parse_number<std::uint64_t>(option.text("project-key")).value(),
          .exclude_projects = excluded_projects(option)};
}

Rules to_rules(const Lookup& option, SlotType type) {
  const bool gpu = type == SlotType::kGpu;
  const bool light = option.text("power") == "light";
  Rules rules{.switched_off = gpu && light,
              .usage_percent = option.integer(gpu ? "gpu-usage" : "cpu-usage"),
              .active_usage_percent = option.integer("active-usage"),
              .schedule = parse_schedule(option.text("schedule")),
              .pause_for = parse_program_names(option.text("pause-while-running")),
              .only_when_idle = option.flag("idle"),
              .idle_time = option.seconds("idle-seconds"),
              .pause_on_battery = light || option.flag("pause-on-battery"),
              .block_sleep = option.flag("disable-sleep-when-active")};
  if (const int degrees = option.integer("max-temperature"); degrees > 0) {
    rules.max_temperature_c = degrees;
  }
  if (gpu && option.flag("yield-gpu")) {
    rules.yield_percent = option.integer("yield-gpu-percent");
  }
  return rules;
}

SlotSettings to_slot_settings(const Values& own, const Values& daemon) {
  const Values none;
  const Lookup option(own, daemon);
  const auto rate = [&](std::string_view name) {
    return SlotValue<std::uint64_t>{parse_rate(name, option.text(name)), own.contains(name)};
  };
  SlotSettings slot{.pause_on_start = option.flag("pause-on-start") || option.flag("paused"),
                    .paused = {option.flag("paused"), own.contains("paused")},
                    .max_units = Lookup(own, none).integer("max-units"),
                    .next_unit_percentage = option.index("next-unit-percentage"),
                    .cpus = std::max(0, option.integer("cpus")),
                    .cuda = option.flag("cuda"),
                    .cause = to_lower(option.text("cause")),
                    .beta = option.text("client-type") == "beta" || option.flag("beta"),
                    .project_key = parse_number<std::uint64_t>(option.text("project-key")).value(),
                    .exclude_projects = excluded_projects(option),
                    .checkpoint_minutes = option.integer("checkpoint"),
                    .core_priority = kPriorities.parse(option.text("core-priority")),
                    .extra_core_args = split(option.text("extra-core-args")),
                    .gpu_id = option.text("gpu-id"),
                    .gpu_index = option.index("gpu-index"),
                    .cuda_index = option.index("cuda-index"),
                    .opencl_index = option.index("opencl-index"),
                    .pci_bus = option.index("pci-bus"),
                    .pci_slot = option.index("pci-slot"),
                    .power = kPowers.parse(option.text("power")),
                    .cpu_rules = to_rules(option, SlotType::kCpu),
                    .gpu_rules = to_rules(option, SlotType::kGpu),
                    .blocking_sync = parse_bool(option.text("blocking-sync")),
                    .units_per_gpu = option.index("units-per-gpu"),
                    .fast_path = option.flag("fast-path"),
                    .download_rate = rate("max-download-rate"),
                    .upload_rate = rate("max-upload-rate"),
                    .hook = parse_command(option.text("hook"))};
  std::ranges::replace(slot.cause, '_', '-');
  return slot;
}

log::Options to_log_options(const Lookup& option, const std::filesystem::path& data_directory) {
  const int verbosity = option.integer("verbosity");
  return {.file = data_directory / option.text("log"),
          .rotate_directory = data_directory / option.text("log-rotate-dir"),
          .rotate_max = option.integer("log-rotate-max"),
          .max_bytes = static_cast<std::uint64_t>(option.integer("log-rotate-size")) << 10,
          .to_screen = option.flag("log-to-screen"),
          .level = verbosity == 0  ? log::Level::kWarning
                   : verbosity < 4 ? log::Level::kInfo
                                   : log::Level::kDebug,
          .rotate = option.flag("log-rotate"),
          .truncate = option.flag("log-truncate"),
          .date = option.flag("log-date"),
          .time = option.flag("log-time"),
          .date_bar_seconds = option.integer("log-date-periodically"),
          .color = option.flag("log-color"),
          .crlf = option.flag("log-crlf")};
}

BatchSettings to_batch_settings(const Lookup& option) {
  const auto length_if = [&](bool wanted, std::string_view name) {
    return wanted && !option.text(name).empty() ? std::optional(parse_length(option.text(name)))
                                                : std::nullopt;
  };
  return {length_if(true, "max-run-time"), length_if(option.flag("exit-when-no-work"), "no-work-wait"),
          option.flag("hand-back-on-exit") ? length_if(true, "hand-back-timeout").value_or(Duration{})
                                           : std::optional<Duration>()};
}

}  // namespace

const SlotSettings& Settings::slot(int id) const {
  const auto found = std::ranges::find(slots, id, &DeclaredSlot::id);
  return found != slots.end() ? found->settings : automatic_slot;
}

bool has_identity(const Config& config) {
  return names_volunteer(Lookup(config.values));
}

Settings to_settings(const Config& config) {
  const Values none;
  const Lookup option(none, config.values);
  const std::filesystem::path data_directory = std::filesystem::weakly_canonical(
      std::filesystem::absolute(io::expand_path(option.text("data-directory"))));
  // FAHControl writes ":8080" for no proxy.
  const bool proxied = option.flag("proxy-enable") && !option.text("proxy").starts_with(':');
  const auto addresses = [&](std::string_view name) { return parse_address_list(option.text(name)); };
  Settings settings{.lab = to_lab_settings({"", config.values}, config),
                    .machine_name = option.text("machine-name"),
                    .data_directory = data_directory,
                    .proxy = proxied ? option.text("proxy") : "",
                    .proxy_user = option.text("proxy-user"),
                    .proxy_password = option.text("proxy-pass"),
                    .tls_ca_file = option.text("tls-ca-file"),
                    .network_timeout = option.seconds("network-timeout"),
                    .max_units = option.integer("max-units"),
                    .exit_when_done = option.flag("exit-when-done"),
                    .max_unit_errors = option.integer("max-unit-errors"),
                    .max_shutdown_wait = option.seconds("max-shutdown-wait"),
                    .stall_timeout = option.seconds("stall-timeout"),
                    .min_free_bytes = static_cast<std::uint64_t>(option.integer("min-free-disk")) << 20,
                    .batch = to_batch_settings(option),
                    .alerts = {option.text("alert-after") == "never"
                                   ? std::nullopt
                                   : std::optional(parse_length(option.text("alert-after"))),
                               option.text("webhook"), webhook_format(option)},
                    .access = {addresses("allow"), addresses("deny"), addresses("command-allow-no-pass"),
                               addresses("command-deny-no-pass"), option.text("password")},
                    .command_port = {option.flag("command-enable"), option.text("command-address"),
                                     option.integer("command-port")},
                    .web = {option.flag("web-enable"), parse_http_addresses(option.text("http-addresses")),
                            option.list("allowed-hosts"), option.list("allowed-origins")},
                    .gpu = option.flag("gpu"),
                    .smp = option.flag("smp"),
                    .exclude_gpus = option.list("exclude-gpus"),
                    .opencl_cpu_devices = option.flag("opencl-cpu-devices"),
                    .probe_timeout = option.seconds("probe-timeout"),
                    .probe_interval = option.seconds("probe-interval"),
                    .sysfs_root = option.text("sysfs-root"),
                    .dev_root = option.text("dev-root"),
                    .mps_control = option.text("mps-control"),
                    .sandbox = kSandboxModes.parse(option.text("sandbox")),
                    .sandbox_read_paths = option.list("sandbox-read-paths"),
                    .log = to_log_options(option, data_directory),
                    .config_files = config.included,
                    .automatic_slot = to_slot_settings(none, config.values)};
  if (!config.file.empty()) {
    settings.config_files.push_back(config.file);
  }
  for (const LabConfig& lab : all_labs(config)) {
    settings.labs.push_back(to_lab_settings(lab, config));
  }
  if (main_lab_name(config.values)) {
    settings.labs.front().is_main = true;
  }
  for (const SlotConfig& slot : config.slots) {
    settings.slots.push_back({slot.id, slot.type, to_slot_settings(slot.values, config.values)});
  }
  return settings;
}

}  // namespace pleat::config
