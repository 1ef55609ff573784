// FAHClient's options. Whichever of them no other table declares is accepted and unused.
#include <algorithm>
#include <array>

#include "option_tables.h"

namespace pleat::config {
namespace {

constexpr Option any(std::string_view name, std::string_view default_value = "", std::string_view why = "") {
  return {name, Type::kText, Scope::kSlot, default_value, why};
}

/// In FAHClient it chooses a path or a user.
constexpr Option local(std::string_view name, std::string_view default_value = "",
                       std::string_view why = "") {
  Option option = any(name, default_value, why);
  option.reach = Reach::kLocal;
  return option;
}

// clang-format off
constexpr auto kListed = std::to_array<Option>({
  any("allow", "127.0.0.1"), local("capture-directory", "capture"), any("capture-on-error", "false"),
  any("capture-packets", "false"), any("capture-requests", "false"), any("capture-responses", "false"),
  any("capture-sockets", "false"), any("cause", "ANY"), local("certificate-file"), any("checkpoint", "15"),
  any("child", "false"), any("client-subtype", "LINUX"), any("client-threads", "6"),
  any("client-type", "normal"), any("command-address", "0.0.0.0"),
  any("command-allow-no-pass", "127.0.0.1"), any("deny", "0/0"), any("command-deny-no-pass", "0/0"),
  any("command-enable", "true"), any("command-port", "36330"), any("config-rotate", "true"),
  any("config-rotate-dir", "configs"), any("config-rotate-max", "16"), any("connection-timeout", "60"),
  any("core-priority", "idle"), any("cpu-species", "X86_PENTIUM_II"), any("cpu-type", "AMD64"),
  any("cpu-usage", "100"), any("cpus", "-1"), local("crl-file"), any("cuda-index"), any("cycle-rate", "4"),
  any("cycles", "-1"), any("daemon", "false"), any("debug-sockets", "false"),
  any("disable-sleep-when-active", "true"), any("disable-viz", "false"),
  any("dump-after-deadline", "true", "a unit is given up once its server confirms that it has expired"),
  any("exception-locations", "true"), any("exit-when-done", "false"), any("extra-core-args"),
  any("fold-anon", "false"), any("fork", "false"), any("gpu", "true"), any("gpu-index"),
  any("gpu-usage", "100"), any("gui-enabled", "true"), any("http-addresses", "0:7396"),
  any("https-addresses"), any("idle", "false"), any("idle-seconds", "300"), any("log", "log.txt"),
  any("log-color", "true"), any("log-crlf", "false"), any("log-date", "false"),
  any("log-date-periodically", "21600"), any("log-domain", "false"), any("log-domain-levels"),
  any("log-header", "true"), any("log-level", "true"), any("log-no-info-header", "true"),
  any("log-redirect", "false"), any("log-rotate", "true"), any("log-rotate-dir", "logs"),
  any("log-rotate-max", "16"), any("log-short-level", "false"), any("log-simple-domains", "true"),
  any("log-thread-id", "false"), any("log-thread-prefix", "true"), any("log-time", "true"),
  any("log-to-screen", "true"), any("log-truncate", "false"), any("machine-id", "0"),
  any("max-connect-time", "900"), any("max-connections", "800"),
  any("max-packet-size", "normal", "units of any size are taken"),
  any("max-queue", "16", "a slot fetches only the unit that it will fold next"),
  any("max-request-length", "52428800"), any("max-shutdown-wait", "60"),
  any("max-slot-errors", "10", "a failing device is tested, rested and tested again"),
  any("max-unit-errors", "5"), any("max-units", "0"), any("memory"), any("min-connect-time", "300"),
  any("next-unit-percentage", "99"), any("priority", "", "see core-priority"), any("no-assembly", "false"),
  any("open-web-control", "false"), any("opencl-index"), any("os-species", "UNKNOWN"),
  any("os-type", "LINUX"), any("passkey"), any("password"), any("pause-on-battery", "true"),
  any("pause-on-start", "false"), any("paused", "false"), any("pid", "false"),
  local("pid-file", "/var/run/fahclient.pid"), any("power", "medium"), local("private-key-file"),
  any("project-key", "0"), any("proxy"), any("proxy-enable", "false"), any("proxy-pass"),
  any("proxy-user"), any("respawn", "false"), local("run-as", "", "set the user in the service's unit"),
  any("service", "false"), any("session-cookie", "sid"), any("session-lifetime", "86400"),
  any("session-timeout", "3600"), local("set-group"), any("smp", "true"), any("stack-traces", "false"),
  any("stall-detection-enabled", "false", "stalls are always detected; see stall-timeout"),
  any("stall-percent", "5", "stall-timeout alone decides"), any("stall-timeout", "1800"), any("team", "0"),
  any("user", "Anonymous"), any("verbosity", "3"), any("web-allow", "127.0.0.1", "see http-addresses and password"), any("web-deny", "0/0"),
  any("web-enable", "true"),
});

/// From other versions, 8 among them.
constexpr auto kUnlisted = std::to_array<Option>({
  {"account-token", Type::kSecret, Scope::kSlot, "", "Pleat has no accounts"}, any("allowed-origin-exprs"), local("web-root"),
  any("auto-conf", "true"),
  local("core-dir", "cores", "cores are kept in the data directory"),
  any("cpu-affinity", "false", "use taskset or the CPUAffinity of systemd"),
  any("gpu-beta", "false", "see beta"), any("log-debug"),
  any("log-rotate-compression"), any("log-rotate-period"),
});

constexpr auto kNoneWhenUnset = std::to_array<std::string_view>({
  "certificate-file", "crl-file", "cuda-index", "extra-core-args", "gpu-index", "log-domain-levels",
  "memory", "priority", "opencl-index", "password", "private-key-file", "run-as", "set-group",
});
// clang-format on

}  // namespace

std::span<const Option> v7_options() {
  return kListed;
}

bool is_none_when_unset(std::string_view name) {
  return std::ranges::count(kNoneWhenUnset, name) > 0;
}

std::span<const Option> unused_options() {
  static const std::vector<Option> unused = [] {
    std::vector<Option> table;
    for (const std::span<const Option> part : {v7_options(), std::span<const Option>(kUnlisted)}) {
      std::ranges::copy_if(part, std::back_inserter(table), [](const Option& option) {
        return std::ranges::count(options(), option.name, &Option::name) == 0;
      });
    }
    return table;
  }();
  return unused;
}

bool is_unused(const Option& option) {
  return std::ranges::count(options(), option.name, &Option::name) == 0;
}

}  // namespace pleat::config
