#include <algorithm>
#include <span>

#include "pleat/base/command_line.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/shown.h"
#include "pleat/client/control/client.h"
#include "pleat/client/daemon/daemon.h"
#include "pleat/host/gpus/probe.h"

#include "commands.h"

namespace {

using namespace pleat;
using Kind = pleat::daemon::RunMode::Kind;

/// Every user can read a process's command line.
void hide_secrets(std::span<char*> words) {
  const config::Option* option = nullptr;
  for (char* word : words) {
    std::string_view value = word;
    if (value.starts_with("--")) {
      const std::size_t equals = value.find('=');
      option = config::find_option(value.substr(0, equals).substr(2));
      value.remove_prefix(equals == std::string_view::npos ? value.size() : equals + 1);
    }
    if (option != nullptr && config::is_hidden(*option, std::string(value))) {
      std::fill_n(word + (value.data() - word), value.size(), '*');
    }
    option = value.empty() ? option : nullptr;
  }
}

/// The options in `flags` are those of config.xml. The rest say what to do.
int run(std::vector<std::string> flags) {
  std::vector<std::string> implied;
  if (std::erase(flags, "-v") > 0) {
    implied.emplace_back("--verbosity=4");
  }
  const auto load = [&] { return config::load_config(flags); };
  pleat::daemon::RunMode mode;
  std::function<void()> instead;
  CommandLine line(flags);
  std::optional<fs::path> folder;
  line.text("--chdir", folder);
  line.number("--lifeline", mode.lifeline, 1, INT32_MAX);
  // Of several, the one that is declared last wins.
  line.flag("--finish", [&] { mode.kind = Kind::kFinish; });
  line.flag("--queue-info", [&] { mode.kind = Kind::kList; });
  line.flag("--send", [&] { mode.kind = Kind::kSend; });
  line.option("--dump", [&](const std::string& unit) {
    mode.kind = Kind::kDump;
    mode.unit = unit;
  });
  const auto action = [&](const char* name, const std::function<void()>& act) {
    line.flag(name, [&instead, act] { instead = act; });
  };
  action("--configure", [&] { pleatd::configure(load()); });
  action("--check-config", [&] { pleatd::print_verdict(load()); });
  action("--print", [&] { fmt::print("{}", config::to_xml(load())); });
  action("--lspci", [&] { pleatd::print_gpus(load()); });
  action("--info", pleatd::print_info);
  action("--version", [] { fmt::print("pleatd {}\n", version()); });
  action("--help", pleatd::print_help);
  flags = line.parse_known();

  if (std::error_code error; folder && (fs::current_path(*folder, error), error)) {
    throw SystemError(error.value(), "cannot change to the folder " + printable(folder->string()));
  }
  if (mode.kind == Kind::kFinish) {
    implied.emplace_back("--exit-when-done=true");
  }
  flags.insert(flags.begin(), implied.begin(), implied.end());
  if (instead) {
    instead();
    return 0;
  }
  const std::optional<int> code = control::run_send_flags(flags);
  if (code) {
    return *code;
  }
  // Before the file is read, since a mistake in it ends the program.
  config::protect_secrets({.home = config::config_home(flags)});
  return pleat::daemon::run(load(), mode);
}

}  // namespace

int main(int argc, char** argv) {
  if (const std::optional<int> code = host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  return run_program("pleatd", [&] {
    std::vector<std::string> flags(argv + 1, argv + argc);
    hide_secrets({argv, argv + argc});
    return run(std::move(flags));
  });
}
