#include "machine_watch.h"

#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/client/control/status_format.h"

namespace pleat::web {
namespace {

constexpr Duration kMachinePeriod = std::chrono::seconds(2);
/// Longer than a daemon makes an address wait after a wrong password.
constexpr Duration kRefusedPeriod = std::chrono::seconds(30);

/// The status of a huge rig can pass the limits of a message.
control::MachineReport own_report(const engine::Status& status) {
  try {
    return control::summarize_machine(control::kThisMachine, control::status_json(status));
  } catch (const Error& error) {
    return {.address = control::kThisMachine,
            .state = control::MachineState::kAway,
            .trouble = engine::Reason{error.what()}};
  }
}

}  // namespace

void MachineWatch::follow_list() {
  const std::vector<std::shared_ptr<Machine>> before = std::exchange(machines_, {});
  for (const config::MachineConfig& listed : sources_.backend.options().config().machines) {
    const auto known = std::ranges::find_if(before, [&](const std::shared_ptr<Machine>& machine) {
      return machine->config.address == listed.address && machine->config.password == listed.password;
    });
    machines_.push_back(known != before.end() ? *known
                                              : std::make_shared<Machine>(Machine{listed, {listed.address}}));
  }
}

void MachineWatch::ask(const std::shared_ptr<Machine>& machine, std::optional<engine::Intent> intent,
                       const std::function<void(const control::MachineReport&)>& on_answer) {
  machine->due.reset();
  sources_.start_job([machine, listed = machine->config, intent, on_answer](const std::stop_token&) {
    return [machine, on_answer,
            report = control::ask_machine(listed.address, control::address_of(listed), intent)] {
      machine->report = report;
      machine->due =
          mono_now() + (report.state == control::MachineState::kRefused ? kRefusedPeriod : kMachinePeriod);
      on_answer(report);
    };
  });
}

std::vector<control::MachineReport> MachineWatch::reports(const engine::Status& status, MonoTime now) {
  follow_list();
  std::vector<control::MachineReport> all{own_report(status)};
  for (const std::shared_ptr<Machine>& machine : machines_) {
    if (machine->due && now >= *machine->due) {
      ask(machine, std::nullopt, [](const control::MachineReport&) {});
    }
    all.push_back(machine->report);
  }
  return all;
}

void MachineWatch::order(const std::optional<std::string>& address, engine::Intent intent,
                         const std::function<void(const std::vector<std::string>&)>& on_done) {
  follow_list();
  std::vector<std::shared_ptr<Machine>> chosen = machines_;
  std::erase_if(chosen, [&](const std::shared_ptr<Machine>& machine) {
    return address && address != machine->config.address;
  });
  if (!address || address == control::kThisMachine) {
    sources_.backend.submit(engine::SetIntent{.intent = intent});
  } else if (chosen.empty()) {
    throw Error("there is no machine {}", printable(*address, 80));
  }
  struct Tally {
    std::size_t awaited = 0;
    std::vector<std::string> missed;
  };
  const auto tally = std::make_shared<Tally>(Tally{chosen.size()});
  for (const std::shared_ptr<Machine>& machine : chosen) {
    ask(machine, intent, [tally, on_done](const control::MachineReport& report) {
      if (!report.has_answered()) {
        tally->missed.push_back(report.address);
      }
      if (--tally->awaited == 0) {
        on_done(tally->missed);
      }
    });
  }
  if (chosen.empty()) {
    on_done({});
  }
}

}  // namespace pleat::web
