#include "local_config.h"

#include "pleat/base/environment.h"
#include "pleat/base/text.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/settings.h"
#include "pleat/system/io/conventions.h"

namespace pleat {
namespace {

constexpr const char* kConfigName = "config.xml";
constexpr const char* kServiceConfig = "/etc/pleat/config.xml";
constexpr const char* kServiceDirectory = "/var/lib/pleat";

/// A daemon that was found at its port is asked for its folder.
control::DaemonAddress control_socket_of(const Target& target) {
  control::DaemonAddress found = target.daemon();
  if (found.host.empty()) {
    control::ask(found, "rights");
    return found;
  }
  const fs::path working_folder = control::ask(found, "get-info System CWD");
  control::DaemonAddress socket{
      (working_folder / io::expand_path(control::ask(found, "option data-directory"))).lexically_normal()};
  try {
    control::ask(socket, "rights");
  } catch (const Error&) {
    throw Error(
        "pleatd runs in {}, and this account may not use its {}, so nothing was changed. Run this with sudo, "
        "or as pleatd's user",
        printable(socket.data_directory.string()), control::kSocketName);
  }
  return socket;
}

std::vector<std::string> flags_of_stopped_daemon(const Target& target) {
  const std::optional<fs::path> folder = target.folder_with(kConfigName);
  std::error_code barred;
  const bool named = !variable("PLEAT_CONFIG").empty() || !variable("PLEAT_DATA_DIRECTORY").empty();
  if ((folder ? *folder == kServiceDirectory : !named) &&
      fs::exists(fs::path(kServiceConfig).parent_path(), barred)) {
    return {fmt::format("--config={}", kServiceConfig),
            fmt::format("--data-directory={}", kServiceDirectory)};
  }
  return folder ? std::vector{"--data-directory=" + folder->string()} : std::vector<std::string>();
}

/// The folder in which this command runs is not the daemon's, so the old version is kept near the file.
config::Config with_known_folder(config::Config config) {
  if (!config.values.contains("data-directory")) {
    config.overrides["data-directory"] = config.values["data-directory"] =
        config.home == kServiceConfig ? kServiceDirectory : config.home.parent_path().string();
  }
  return config;
}

}  // namespace

LocalConfig::LocalConfig(const Target& target, const std::optional<std::string>& file) {
  if (target.is_remote()) {
    throw UsageError("this cannot be done over the network; run pleatctl on that machine, without --host");
  }
  if (file) {
    flags_ = {"--config=" + *file};
    absence_ = "Only a pleatd that was started on that file sees the change";
    return;
  }
  try {
    daemon_ = control_socket_of(target);
    flags_ = {"--data-directory=" + daemon_->data_directory.string(),
              "--config=" + control::ask(*daemon_, "get-info FAHClient Config")};
  } catch (const control::Barred&) {
    throw;
  } catch (const control::NoDaemon&) {
    flags_ = flags_of_stopped_daemon(target);
    absence_ =
        "No running pleatd was found. One that runs in another folder reads another file, and will not see "
        "this; name its folder with --data-directory";
  }
}

config::Config LocalConfig::read() const {
  try {
    return config::load_config(flags_, config::NamedFile::kMayBeNew);
  } catch (const UsageError&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error("{}{}", error.what(),
                io::kIsLinux ? ". If that is the service's file, run this with sudo" : "");
  }
}

void LocalConfig::edit(const std::vector<config::Edit>& edits) const {
  config::edit_file(with_known_folder(read()), edits);
}

std::string LocalConfig::why_unseen() const {
  const config::Config config = read();
  if (config.home == kServiceConfig) {
    return "If the service is not running: sudo systemctl start pleat";
  }
  const fs::path folder = config::to_settings(config).data_directory;
  return fmt::format("{}.\nTo start one on this file: pleatd {}", absence_,
                     fs::weakly_canonical(config.home) == folder / kConfigName
                         ? "--data-directory " + folder.string()
                         : "--config " + config.home.string());
}

}  // namespace pleat
