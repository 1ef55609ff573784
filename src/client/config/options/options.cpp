#include "pleat/client/config/options.h"

#include <algorithm>
#include <array>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/shown.h"
#include "pleat/system/io/conventions.h"
#include "pleat/system/net/url.h"

#include "option_tables.h"

namespace pleat::config {
namespace {

using enum Type;
using enum Scope;

std::string check_auto_or_integer(const Option& option, std::string_view text);
std::string check_share(const Option& option, std::string_view text);

std::string check_name_of_lab(const Option& /*option*/, std::string_view text) {
  return check_lab_name(text);
}

/// Marks an option that chooses code, trust, paths or the sandbox.
constexpr Option local(Option option) {
  option.reach = Reach::kLocal;
  return option;
}

constexpr Option at_start(Option option) {
  option.applies = Applies::kAtStart;
  return option;
}

// clang-format off
constexpr auto kOptions = std::to_array<Option>({
  {"user", kText, kDaemon, "Anonymous", "The name that results are credited to"},
  {"team", kInteger, kDaemon, "0", "The team that results are credited to"},
  {"passkey", kPasskey, kDaemon, "", "32 hexadecimal digits that tie the name to you"},
  {"machine-name", kText, kDaemon, "", "What the lab's list of hosts calls this machine; %h sends its host name"},
  {"fold-anon", kBool, kDaemon, "true", "Whether to fetch work with no user, team or passkey"},

  local({"assignment-servers", kUrlList, kDaemon, "", "The lab's servers, tried in turn; a bare host means https"}),
  local({"trust-root", kPath, kDaemon, "", "The lab's root certificate"}),
  {"lab-name", kText, kDaemon, "", "What commands call the main lab; unset, its server's host", "", 0, 0, Reach::kNetwork, Applies::kLive, check_name_of_lab},
  {"share", kInteger, kDaemon, "100", "The lab's part of each slot's time, beside the other labs' shares; 0 makes it a backup", "", 0, 10000, Reach::kNetwork, Applies::kLive, check_share},
  local({"leave", kChoice, kDaemon, "no", "Leave the lab, once its units are finished or handed back", "no finish hand-back"}),
  at_start(local({"data-directory", kPath, kDaemon, io::kDefaultDataDirectory, "Holds the log, units, cores, database, key and control socket"})),
  {"config-rotate", kBool, kDaemon, "true", "Keep a copy of config.xml before saving over it"},
  local({"config-rotate-dir", kText, kDaemon, "configs", "Where the copies go, relative to the data directory"}),
  {"config-rotate-max", kInteger, kDaemon, "16", "Copies to keep; 0 keeps all"},

  {"cause", kText, kSlot, "any", "The kind of research to prefer"},
  {"client-type", kChoice, kSlot, "normal", "beta takes work that is still being tested", "normal advanced beta bigadv"},
  {"beta", kBool, kSlot, "false", "The same as a client-type of beta"},
  {"project-key", kInteger, kSlot, "0", "Opens a restricted project", "", 0, UINT64_MAX},
  {"exclude-projects", kIntegerList, kSlot, "", "Projects never to take, from a server that offers the choice"},
  {"max-units", kInteger, kSlot, "0", "Stop after this many finished units: in all, or in a slot if set there; 0 for no limit"},
  {"next-unit-percentage", kInteger, kSlot, "", "The progress at which the next unit is fetched; unset, it is fetched just in time", "", 1, 100},
  {"exit-when-done", kBool, kDaemon, "false", "Exit after max-units or pleatctl finish, once every result is sent"},
  {"pause-on-start", kBool, kSlot, "false", "Start paused"},
  {"paused", kBool, kSlot, "false", "Paused until it is unpaused, which removes this option"},

  {"gpu", kBool, kDaemon, "true", "Make a slot for each GPU when no slot is declared"},
  {"smp", kBool, kDaemon, "true", "Make a CPU slot when no slot is declared and no GPU has a driver"},
  {"exclude-gpus", kText, kDaemon, "", "GPUs to leave out, by id, UUID or PCI address"},
  {"gpu-id", kText, kSlot, "", "A declared slot's GPU, by id, UUID or PCI address"},
  {"gpu-index", kInteger, kSlot, "", "A declared slot's GPU, by its place in pleatctl doctor, from 0", "", -1},
  {"cuda-index", kInteger, kSlot, "", "A declared slot's GPU, by its CUDA device number", "", -1},
  {"opencl-index", kInteger, kSlot, "", "A declared slot's GPU, by its OpenCL device number", "", -1},
  {"pci-bus", kInteger, kSlot, "", "A declared slot's GPU, by PCI bus in decimal", "", 0, 255},
  {"pci-slot", kInteger, kSlot, "", "Narrows pci-bus", "", 0, 31},
  {"cuda", kBool, kSlot, "true", "Whether to try CUDA"},
  {"cpus", kInteger, kSlot, "-1", "Threads for a CPU slot; -1 or 0 leaves one processor free if there are over two", "", -1, 4096},
  {"opencl-cpu-devices", kBool, kDaemon, "false", "Count OpenCL devices that are really the processor, such as PoCL's, as GPUs"},
  {"probe-timeout", kInteger, kDaemon, "30", "Seconds that a driver may take to list its devices", "", 1},
  {"probe-interval", kInteger, kDaemon, "60", "Seconds between looks for changed devices and drivers", "", 1},
  at_start(local({"sysfs-root", kPath, kDaemon, "/sys", "Where sysfs is mounted"})),
  at_start(local({"dev-root", kPath, kDaemon, "/dev", "Where the device nodes are"})),

  {"units-per-gpu", kText, kSlot, "auto", "Units that fold at once on an NVIDIA card, under MPS; auto adds one while the total speed rises", "", 1, 16, Reach::kNetwork, Applies::kLive, check_auto_or_integer},
  at_start(local({"mps-control", kText, kDaemon, "nvidia-cuda-mps-control", "The program that runs MPS"})),
  {"checkpoint", kInteger, kSlot, "15", "The most minutes between checkpoints", "", 1},
  {"core-priority", kChoice, kSlot, "idle", "How readily a core gives the processor to other programs", "idle low normal"},
  local({"extra-core-args", kText, kSlot, "", "Added to the core's arguments"}),
  {"max-unit-errors", kInteger, kDaemon, "5", "Crashes without progress, on a sound device, before a unit is returned", "", 1},
  {"max-shutdown-wait", kInteger, kDaemon, "60", "Seconds that a core is given to stop before it is killed", "", 1},
  {"stall-timeout", kInteger, kDaemon, "1800", "Seconds without progress before a core is restarted; at most 300 while stepping", "", 1},
  {"min-free-disk", kInteger, kDaemon, "500", "MiB that must stay free for work to be fetched"},
  at_start(local({"sandbox", kChoice, kDaemon, "auto", "auto and required run a core only if it is fully confined; partial makes do with what the kernel offers", "auto required off partial"})),
  local({"sandbox-read-paths", kText, kDaemon, "", "More folders that cores may read, for a driver in an unusual place"}),

  {"proxy-enable", kBool, kDaemon, "false", "Use proxy; otherwise http_proxy, https_proxy and no_proxy apply"},
  {"proxy", kText, kDaemon, "", "HOST:PORT, or a URL such as socks5h://HOST:PORT"},
  {"proxy-user", kText, kDaemon, "", "The proxy's login"},
  {"proxy-pass", kSecret, kDaemon, "", "The proxy's password"},
  local({"tls-ca-file", kPath, kDaemon, "", "Authorities for HTTPS, in place of SSL_CERT_FILE or the system's"}),
  {"network-timeout", kInteger, kDaemon, "120", "Seconds that a connection may take to open, or stay stalled", "", 1},

  at_start(local({"log", kText, kDaemon, "log.txt", "The log file, relative to the data directory"})),
  {"log-rotate", kBool, kDaemon, "true", "Begin a new log at each start, and at log-rotate-size"},
  {"log-rotate-size", kInteger, kDaemon, "16384", "KiB at which a new log is begun", "", 4},
  local({"log-rotate-dir", kText, kDaemon, "logs", "Where old logs go"}),
  {"log-rotate-max", kInteger, kDaemon, "16", "Old logs to keep; 0 keeps all"},
  {"log-truncate", kBool, kDaemon, "false", "Empty the log at each start, when log-rotate is false"},
  {"log-date", kBool, kDaemon, "false", "Begin each line with the date"},
  {"log-time", kBool, kDaemon, "true", "Begin each line with the time, in UTC; monitors need it"},
  {"log-date-periodically", kInteger, kDaemon, "21600", "Seconds between lines that give the date; 0 for none"},
  {"log-crlf", kBool, kDaemon, "false", "End lines as Windows does"},
  {"log-color", kBool, kDaemon, "true", "Colour warnings and errors on a terminal, unless NO_COLOR is set; never in the file"},
  {"log-to-screen", kBool, kDaemon, "true", "Copy the log to standard output"},
  {"verbosity", kInteger, kDaemon, "3", "0 logs only warnings and errors; 4 and up adds detail", "", 0, 9},
});
// clang-format on

constexpr auto kGpuOnlyOptions = std::to_array<std::string_view>(
    {"gpu-id", "gpu-index", "cuda-index", "opencl-index", "pci-bus", "pci-slot", "cuda", "units-per-gpu",
     "gpu-usage", "max-temperature", "blocking-sync", "fast-path", "yield-gpu", "yield-gpu-percent"});

/// For an error, which goes to the log. A mistyped key is still most of the key.
std::string quoted_value(const Option& option, std::string_view text) {
  return printable(masked(option, std::string(text), Secrets::kPublic), 80);
}

std::string check_integer(const Option& option, std::string_view text) {
  if (text.size() > 1 && text.starts_with('+') && text[1] != '-') {
    text.remove_prefix(1);
  }
  if (const auto value = parse_number<std::uint64_t>(text);
      value && *value <= option.most && std::cmp_greater_equal(*value, option.least)) {
    return std::to_string(*value);
  }
  if (const auto value = parse_number<std::int64_t>(text); value && *value < 0 && *value >= option.least) {
    return std::to_string(*value);
  }
  const bool grouped = text.find_first_not_of("0123456789,. '_") == std::string_view::npos &&
                       text.find_first_of(",. '_") != std::string_view::npos;
  throw Error("{} must be a whole number from {} to {}, not '{}'{}", option.name, option.least, option.most,
              quoted_value(option, text), grouped ? "; write digits alone, with no separator" : "");
}

std::string check_auto_or_integer(const Option& option, std::string_view text) {
  const int value = parse_number<int>(text).value_or(-1);
  if (value >= option.least && std::cmp_less_equal(value, option.most)) {
    return std::to_string(value);
  }
  if (to_lower(text) != "auto") {
    throw Error("{} must be auto or a whole number from {} to {}, not '{}'", option.name, option.least,
                option.most, printable(text, 80));
  }
  return "auto";
}

std::string check_share(const Option& option, std::string_view text) {
  return check_integer(option, trim(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0))));
}

std::string check_url(const Option& option, std::string_view text) {
  std::string url =
      text.find("://") == std::string_view::npos ? "https://" + std::string(text) : std::string(text);
  const std::optional<net::Url> parsed = net::Url::parse(url);
  if (!parsed || !parsed->is_http() || url.find(":///") != std::string::npos) {
    throw Error("{} takes host names, or URLs such as https://lab.example:8443, not '{}'", option.name,
                quoted_value(option, text));
  }
  return parsed->scheme + url.erase(url.find_last_not_of('/') + 1).substr(parsed->scheme.size());
}

std::string check_each(const Option& option, std::string_view list,
                       std::string (*check)(const Option&, std::string_view)) {
  std::vector<std::string> items = split(list, " \t\r\n,;");
  for (std::string& item : items) {
    item = check(option, item);
  }
  return join(items, " ");
}

}  // namespace

std::span<const Option> options() {
  static const std::vector<Option> all = [] {
    std::vector<Option> table(kOptions.begin(), kOptions.end());
    for (const auto part : {desktop_options, control_options, web_options, service_options}) {
      std::ranges::copy(part(), std::back_inserter(table));
    }
    return table;
  }();
  return all;
}

const Option* find_option(std::string_view name) {
  std::string standard = to_lower(name);
  std::ranges::replace(standard, '_', '-');
  const std::string_view meant = standard == "key" ? "project-key" : standard == "on-idle" ? "idle" : "";
  for (const std::span<const Option> table : {options(), unused_options()}) {
    for (const Option& option : table) {
      if (option.name == standard || option.name == meant) {
        return &option;
      }
    }
  }
  return nullptr;
}

const Option& option_named(std::string_view name) {
  const Option* option = find_option(name);
  if (option == nullptr) {
    throw Error("{}", describe_unknown_option(name));
  }
  return *option;
}

std::string describe_unknown_option(std::string_view name) {
  std::vector<std::string> names;
  for (const std::span<const Option> table : {options(), unused_options()}) {
    for (const Option& option : table) {
      names.emplace_back(option.name);
    }
  }
  const std::optional<std::string> meant = closest_match(name, names);
  return fmt::format("unknown option '{}'; {}", printable(name, 80),
                     meant ? "did you mean '" + *meant + "'?" : "pleatd --help lists the options");
}

bool suits_cpu(const Option& option) {
  return std::ranges::count(kGpuOnlyOptions, option.name) == 0;
}

bool suits_gpu(const Option& option) {
  return option.name != "cpus" && option.name != "cpu-usage";
}

std::string check_new_value(const Option& option, std::string_view value) {
  std::string checked = check_value(option, value);
  if (option.name == "user" && checked.size() > limits::kUserBytes) {
    throw Error("user is {} bytes long, and a lab keeps only {}; shorten it", checked.size(),
                limits::kUserBytes);
  }
  return checked;
}

std::string check_value(const Option& option, std::string_view value) {
  value = trim(value);
  if (value.empty()) {
    return std::string(option.default_value);
  }
  if (option.check != nullptr) {
    return option.check(option, value);
  }
  switch (option.type) {
    case kBool:
      if (const std::optional<bool> flag = parse_bool(value)) {
        return *flag ? "true" : "false";
      }
      throw Error("{} must be true or false, not '{}'", option.name, printable(value, 80));
    case kInteger:
      return check_integer(option, value);
    case kChoice:
      if (const std::vector<std::string> choices = split(option.choices);
          std::ranges::count(choices, to_lower(value)) == 0) {
        throw Error("{} must be one of {}, not '{}'", option.name, join(choices, ", "), printable(value, 80));
      }
      return to_lower(value);
    case kPasskey:
      if (value.size() != 32 || !from_hex(value)) {
        throw Error("{} must be 32 hexadecimal digits; copy it again, or leave it empty", option.name);
      }
      return to_lower(value);
    case kIntegerList:
      return check_each(option, value, check_integer);
    case kUrlList:
      return check_each(option, value, check_url);
    case kText:
    case kSecret:
    case kPath:
      break;
  }
  if (printable(value, value.size() + 1) != value) {
    throw Error("{} holds a control character or is not UTF-8; retype it and save the file as UTF-8",
                option.name);
  }
  return std::string(value);
}

}  // namespace pleat::config
