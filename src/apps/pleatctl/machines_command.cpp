// The other daemons that this machine lists. All are asked at once, each on a thread of its own.
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "pleat/base/environment.h"
#include "pleat/client/control/machines.h"
#include "pleat/client/control/words.h"
#include "pleat/system/io/workers.h"

#include "daemon_commands.h"
#include "local_config.h"

namespace pleat {
namespace {

using Daemons = std::vector<std::pair<std::string, control::DaemonAddress>>;

void change_list(const LocalConfig& local, bool adds, const std::string& address) {
  const std::string password = adds ? variable("PLEAT_PASSWORD") : "";
  if (local.daemon()) {
    control::ask(*local.daemon(), (adds ? "machine-add " : "machine-delete ") + control::quote_word(address) +
                                      (password.empty() ? "" : " " + control::quote_word(password)));
  } else {
    local.edit(
        {adds ? config::Edit(config::SetMachine{{address, password}}) : config::DeleteMachine{address}});
  }
}

/// With this machine's first, if it runs.
Daemons listed_daemons(const LocalConfig& local) {
  Daemons daemons;
  if (!local.daemon()) {
    for (const config::MachineConfig& machine : local.read().machines) {
      daemons.emplace_back(machine.address, control::address_of(machine));
    }
    return daemons;
  }
  daemons.emplace_back(control::kThisMachine, *local.daemon());
  for (const std::string& line : split(control::ask(*local.daemon(), "machine-list"), "\n")) {
    const std::size_t space = line.find(' ');
    daemons.emplace_back(line.substr(0, space),
                         control::address_of({line.substr(0, space), line.substr(space + 1)}));
  }
  return daemons;
}

/// Returns the exit code: 1 if an order did not reach every machine.
int ask_all(const Daemons& daemons, std::optional<engine::Intent> order, bool json) {
  std::mutex mutex;
  std::vector<control::MachineReport> reports;
  for (const auto& [address, daemon] : daemons) {
    reports.push_back({.address = address,
                       .state = control::MachineState::kAway,
                       .trouble = engine::Reason{"it did not answer in time"}});
  }
  io::Workers workers;
  for (std::size_t i = 0; i < daemons.size(); ++i) {
    workers.start([&, i](const std::stop_token&) {
      control::MachineReport report = control::ask_machine(daemons[i].first, daemons[i].second, order);
      const std::lock_guard lock(mutex);
      reports[i] = std::move(report);
    });
  }
  const bool all_ended = workers.stop(2 * control::kMachinePatience);
  const std::lock_guard lock(mutex);
  fmt::print("{}", json ? control::machines_json(reports) : control::machines_text(reports));
  const int code = !order || std::ranges::all_of(reports, &control::MachineReport::has_answered) ? 0 : 1;
  if (!all_ended) {
    // The look-up of a name cannot be interrupted.
    std::fflush(stdout);
    std::_Exit(code);
  }
  return code;
}

}  // namespace

int machines_command(CommandLine& line, const Target& target) {
  bool json = false;
  std::optional<std::string> file;
  std::optional<std::string> word;
  std::optional<std::string> address;
  line.flag("--json", json);
  line.text("--config", file);
  line.word("ACTION", word, Need::kOptional);
  line.word("ADDRESS", address, Need::kOptional);
  line.parse();
  const std::string action =
      word ? one_of("ACTION", *word, {"add", "remove", "pause", "unpause", "finish"}) : "";
  const LocalConfig local(target, file);
  if (action == "add" || action == "remove") {
    change_list(local, action == "add", address ? *address : throw UsageError("ADDRESS is missing"));
    return 0;
  }
  Daemons daemons = listed_daemons(local);
  if (address) {
    const std::string wanted =
        address == control::kThisMachine ? *address : config::check_machine_address(*address);
    std::erase_if(daemons, [&](const auto& daemon) { return daemon.first != wanted; });
  }
  if (daemons.empty()) {
    throw Error("there is no machine{}; add one with pleatctl machines add ADDRESS",
                address ? " " + printable(*address, 80) : "");
  }
  using enum engine::Intent;
  return ask_all(daemons,
                 action.empty() ? std::nullopt
                                : std::optional(action == "pause"    ? kPause
                                                : action == "finish" ? kFinish
                                                                     : kFold),
                 json);
}

}  // namespace pleat
