#include <algorithm>
#include <span>


#include "pleat/base/arguments.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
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

pleat::daemon::RunMode take_run_mode(Arguments& arguments) {
  pleat::daemon::RunMode mode{.lifeline = arguments.integer_option("--lifeline", 1, INT32_MAX)};
  if (const std::optional<std::string> unit = arguments.option("--dump")) {
    mode.kind = Kind::kDump;
    mode.unit = *unit;
  } else if (arguments.flag("--send")) {
    mode.kind = Kind::kSend;
  } else if (arguments.flag("--queue-info")) {
    mode.kind = Kind::kList;
  } else if (arguments.flag("--finish")) {
    mode.kind = Kind::kFinish;
  }
  return mode;
}

int run(Arguments arguments) {
  std::error_code error;
  const std::string folder = arguments.option("--chdir").value_or(".");
  if (fs::current_path(folder, error); error && folder != ".") {
    throw SystemError(error.value(), "cannot change to the folder " + printable(folder));
  }
  const pleat::daemon::RunMode mode = take_run_mode(arguments);
  std::vector<std::string> added;
  if (arguments.flag("-v")) {
    added.emplace_back("--verbosity=4");
  }
  if (mode.kind == Kind::kFinish) {
    added.emplace_back("--exit-when-done=true");
  }
  const auto load = [&] {
    std::vector<std::string> flags = arguments.rest();
    flags.insert(flags.begin(), added.begin(), added.end());
    return config::load_config(flags);
  };
  if (arguments.flag("--help") || arguments.flag("-h")) {
    pleatd::print_help();
  } else if (arguments.flag("--version")) {
    fmt::print("pleatd {}\n", version());
  } else if (arguments.flag("--info")) {
    pleatd::print_info();
  } else if (arguments.flag("--lspci")) {
    pleatd::print_gpus(load());
  } else if (arguments.flag("--print")) {
    fmt::print("{}", config::to_xml(load()));
  } else if (arguments.flag("--check-config")) {
    pleatd::print_verdict(load());
  } else if (arguments.flag("--configure")) {
    pleatd::configure(load());
  } else if (const std::optional<int> code = control::run_send_flags(arguments.rest())) {
    return *code;
  } else {
    return pleat::daemon::run(load(), mode);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (const std::optional<int> code = host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  return run_program("pleatd", [&] {
    Arguments arguments(argc, argv);
    hide_secrets({argv, argv + argc});
    return run(std::move(arguments));
  });
}
