#include <cstdlib>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/control/words.h"
#include "pleat/system/net/http_client.h"

#include "daemon_commands.h"
#include "lab_trust.h"

namespace pleat {
namespace {

constexpr const char* kConfigName = "config.xml";
constexpr const char* kServiceConfig = "/etc/pleat/config.xml";
constexpr const char* kServiceDirectory = "/var/lib/pleat";

/// Takes what openssl prints too.
std::string read_fingerprint(const std::string& written) {
  std::string digits = to_lower(written);
  digits.erase(0, digits.starts_with("sha256:") ? 7 : digits.find('=') + 1);
  std::erase_if(digits, [](char letter) { return letter == ':' || letter == ' '; });
  if (digits.size() != 64 || !from_hex(digits)) {
    throw UsageError("--fingerprint must be the 64 hexadecimal digits that the lab publishes, not '{}'",
                     printable(written, 100));
  }
  return digits;
}

std::string read_url(const std::string& written) {
  try {
    const std::string url = config::check_value(*config::find_option("assignment-servers"), written);
    if (split(url).size() != 1) {
      throw Error("give one URL, such as https://lab.example:8443");
    }
    return url;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  }
}

/// Only one on control.sock, whose files this user can hope to write.
std::optional<control::DaemonAddress> running_daemon(const Target& target) {
  if (const std::optional<fs::path> folder = target.folder_with(control::kSocketName)) {
    try {
      control::ask({*folder}, "rights");
      return control::DaemonAddress{*folder};
    } catch (const control::NoDaemon&) {
      return std::nullopt;
    }
  }
  return std::nullopt;
}

/// The flags that the daemon has, or will have.
std::vector<std::string> flags_of_daemon(const Target& target,
                                         const std::optional<control::DaemonAddress>& daemon) {
  const std::optional<fs::path> folder = daemon ? daemon->data_directory : target.folder_with(kConfigName);
  std::error_code barred;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets variables.
  const bool named = std::getenv("PLEAT_CONFIG") != nullptr || std::getenv("PLEAT_DATA_DIRECTORY") != nullptr;
  if (!daemon && (folder ? *folder == kServiceDirectory : !named) &&
      fs::exists(fs::path(kServiceConfig).parent_path(), barred)) {
    return {fmt::format("--config={}", kServiceConfig),
            fmt::format("--data-directory={}", kServiceDirectory)};
  }
  std::vector<std::string> flags;
  if (folder) {
    flags.push_back("--data-directory=" + folder->string());
  }
  if (const fs::path file = daemon ? control::ask(*daemon, "get-info FAHClient Config") : "";
      daemon && file != fs::weakly_canonical(*folder) / kConfigName) {
    flags.push_back("--config=" + file.string());
  }
  return flags;
}

config::Config load(const std::vector<std::string>& flags) {
  try {
    return config::load_config(flags, config::NamedFile::kMayBeNew);
  } catch (const UsageError&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error("{}. If that is the service's file, run this with sudo", error.what());
  }
}

/// Each content has a name of its own, so that a failure later leaves the present lab whole.
fs::path save_beside(const config::Config& config, std::string_view kind, const std::string& hash,
                     const std::string& pem) {
  const fs::path file = config.home.parent_path() / fmt::format("{}-{}.pem", kind, hash.substr(0, 16));
  try {
    make_directories(file.parent_path());
    write_file_atomically(file, pem);
    fs::permissions(file, fs::perms::group_read | fs::perms::others_read, fs::perm_options::add);
  } catch (const SystemError& error) {
    throw Error(
        "{}. {}", error.what(),
        error.disk_full() ? "Free some space on that disk" : "Run this as pleatd's user, or with sudo");
  }
  return file;
}

/// The folder in which this command runs is not the daemon's, so the old version is kept near the file.
config::Config with_known_folder(config::Config config) {
  if (!config.values.contains("data-directory")) {
    config.overrides["data-directory"] = config.values["data-directory"] =
        config.home == kServiceConfig ? kServiceDirectory : config.home.parent_path().string();
  }
  return config;
}

std::string start_flag(const config::Config& config) {
  const fs::path folder = config::to_settings(config).data_directory;
  return fs::weakly_canonical(config.home) == folder / kConfigName ? "--data-directory " + folder.string()
                                                                   : "--config " + config.home.string();
}

}  // namespace

int join_command(CommandLine& line, const Target& target) {
  std::string fingerprint;
  std::optional<std::string> file;
  std::string url;
  line.option(
      "--fingerprint", [&](const std::string& text) { fingerprint = read_fingerprint(text); },
      Need::kRequired);
  line.text("--config", file);
  std::optional<fs::path> authority;
  line.text("--tls-ca-file", authority);
  line.word("URL", url);
  line.parse();
  url = read_url(url);
  if (target.is_remote()) {
    throw UsageError("trust cannot be set over the network; run pleatctl join on that machine");
  }
  const std::optional<control::DaemonAddress> daemon = file ? std::nullopt : running_daemon(target);
  const config::Config config =
      load(file ? std::vector{"--config=" + *file} : flags_of_daemon(target, daemon));
  const Trust trust = establish_trust(url, fingerprint, config::to_settings(config), authority);
  std::map<std::string, fs::path> files{
      {"trust-root", save_beside(config, "root", fingerprint, trust.root.pem())}};
  if (!trust.authorities.empty()) {
    files["tls-ca-file"] =
        save_beside(config, "tls-ca", to_hex(crypto::sha256(trust.authorities)), trust.authorities);
  }
  std::string command = "options " + control::quote_word("assignment-servers=" + url);
  std::vector<config::Edit> edits{config::SetOption{.name = "assignment-servers", .value = url}};
  for (const auto& [name, path] : files) {
    command += " " + control::quote_word(name + "=" + path.string());
    edits.emplace_back(config::SetOption{.name = name, .value = path.filename()});
  }
  if (daemon) {
    control::ask(*daemon, command);
  } else {
    config::edit_file(with_known_folder(config), edits);
  }
  fmt::print("Joined {}\nThe fingerprint matches, and {} now names the lab.\n{}\n", net::origin_of(url),
             config.home.string(),
             daemon                          ? "pleatd has taken it up; see pleatctl status"
             : config.home == kServiceConfig ? "If the service is not running: sudo systemctl start pleat"
                                             : "To fold: pleatd " + start_flag(config));
  if (const std::string slots = daemon ? control::ask(*daemon, "slot-info") : "";
      slots.find("\"PAUSED\"") != std::string::npos || slots.find("\"FINISHING\"") != std::string::npos) {
    fmt::print(
        "A slot is paused or finishing. If that was by request, run pleatctl unpause to fold for this "
        "lab.\n");
  }
  if (const config::Settings settings = config::to_settings(config);
      !settings.lab.passkey.empty() && !net::is_confidential(url, {settings.proxy})) {
    fmt::print("This address has no TLS, so your passkey will not be sent to it.\n");
  }
  return 0;
}

}  // namespace pleat
