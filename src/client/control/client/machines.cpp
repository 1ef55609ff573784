#include "pleat/client/control/machines.h"

#include <algorithm>

#include "pleat/base/enum_names.h"
#include "pleat/base/json.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/engine/names.h"

namespace pleat::control {
namespace {

constexpr EnumNames<MachineState, 8> kMachineStateNames{
    {"asking", "away", "refused", "folding", "finishing", "paused", "waiting", "failed"}};
constexpr EnumNames<engine::Intent, 3> kOrders{{"unpause", "finish", "pause"}};

engine::Reason reason_in(const Json& holder, const std::string& prefix = "") {
  return {prefix + printable(holder.at("reason").get<std::string>(), 500),
          printable(holder.at("remedy").get<std::string>(), 500)};
}

/// The gravest first. A pause is no trouble.
std::optional<engine::Reason> first_trouble(const Json& status) {
  for (const char* list : {"alerts", "problems"}) {
    if (status.contains(list) && !status.at(list).empty()) {
      return reason_in(status.at(list).at(0));
    }
  }
  for (const char* state : {"FAILED", "DISABLED", "READY"}) {
    for (const Json& slot : status.at("slots")) {
      if (slot.at("status") == state) {
        return reason_in(slot, fmt::format("slot {}: ", slot.at("id").get<int>()));
      }
    }
  }
  return std::nullopt;
}

std::string request(const DaemonAddress& daemon, std::string_view line) {
  std::string output = Connection(daemon, kMachinePatience).last_request(line, limits::kMessageBytes);
  if (output.starts_with("ERROR: unknown command")) {
    throw Refusal("it needs its password, or is not Pleat. Add the machine again, with its password");
  }
  check_output(daemon, output);
  return output;
}

struct MachineTotals {
  int answering = 0;
  MachineReport sum;
};

MachineTotals add_up(const std::vector<MachineReport>& machines) {
  MachineTotals totals;
  for (const MachineReport& machine : machines) {
    totals.answering += machine.has_answered() ? 1 : 0;
    totals.sum.slots += machine.slots;
    totals.sum.slots_folding += machine.slots_folding;
    totals.sum.ns_per_day += machine.ns_per_day;
    totals.sum.points_per_day += machine.points_per_day;
    totals.sum.temperature_c = std::max(totals.sum.temperature_c, machine.temperature_c);
  }
  return totals;
}

Json figures_of(const MachineReport& machine) {
  return {{"slots", machine.slots},
          {"slots_folding", machine.slots_folding},
          {"ns_per_day", machine.ns_per_day},
          {"points_per_day", machine.points_per_day},
          {"temperature_c", machine.temperature_c ? Json(*machine.temperature_c) : Json()}};
}

}  // namespace

DaemonAddress address_of(const config::MachineConfig& machine) {
  DaemonAddress daemon = parse_host(machine.address);
  daemon.password = machine.password;
  return daemon;
}

MachineReport summarize_machine(const std::string& address, std::string_view status_json) {
  return decode_json(status_json, "its status", [&](const Json& status) {
    MachineReport report{
        .address = address, .points_per_day = status.at("points_per_day"), .trouble = first_trouble(status)};
    std::map<std::string, int> slots_by_state;
    for (const Json& slot : status.at("slots")) {
      ++report.slots;
      ++slots_by_state[slot.at("status")];
      if (const Json& degrees = slot.at("temperature_c"); degrees.is_number()) {
        report.temperature_c = std::max(report.temperature_c, std::optional(degrees.get<double>()));
      }
    }
    for (const Json& unit : status.at("units")) {
      report.ns_per_day += unit.at("running") == true ? unit.at("ns_per_day").get<double>() : 0;
    }
    report.slots_folding = slots_by_state["RUNNING"] + slots_by_state["FINISHING"];
    report.state = slots_by_state["RUNNING"] > 0                               ? MachineState::kFolding
                   : slots_by_state["FINISHING"] > 0                           ? MachineState::kFinishing
                   : slots_by_state["PAUSED"] + slots_by_state["STOPPING"] > 0 ? MachineState::kPaused
                   : slots_by_state["READY"] > 0 || report.slots == 0          ? MachineState::kWaiting
                                                                               : MachineState::kFailed;
    return report;
  });
}

MachineReport ask_machine(const std::string& address, const DaemonAddress& daemon,
                          std::optional<engine::Intent> order) {
  const auto failed = [&](MachineState state, const std::exception& error) {
    return MachineReport{
        .address = address, .state = state, .trouble = engine::Reason{printable(error.what(), 500)}};
  };
  try {
    if (order) {
      request(daemon, kOrders.of(*order));
    }
    return summarize_machine(address, request(daemon, "status-json"));
  } catch (const Refusal& error) {
    return failed(MachineState::kRefused, error);
  } catch (const std::exception& error) {
    return failed(MachineState::kAway, error);
  }
}

std::string machines_json(const std::vector<MachineReport>& machines) {
  Json list = Json::array();
  for (const MachineReport& machine : machines) {
    const engine::Reason trouble = machine.trouble.value_or(engine::Reason{});
    list.push_back({{"id", machine.address},
                    {"state", kMachineStateNames.of(machine.state)},
                    {"reason", trouble.text},
                    {"remedy", trouble.remedy}});
    list.back().update(figures_of(machine));
  }
  const auto [answering, sum] = add_up(machines);
  Json totals{{"machines", machines.size()}, {"answering", answering}};
  totals.update(figures_of(sum));
  return dump_json({{"machines", list}, {"totals", totals}}) + "\n";
}

std::string machines_text(const std::vector<MachineReport>& machines) {
  std::size_t width = std::string_view("Machine").size();
  for (const MachineReport& machine : machines) {
    width = std::max(width, machine.address.size());
  }
  const auto row = [&](std::string_view name, const auto&... cells) {
    return std::string(trim(fmt::format("{:<{}}", name, width) +
                            fmt::format("  {:<9}  {:>7}  {:>9}  {:>13}  {:>5}  {}", cells...))) +
           "\n";
  };
  const auto figures = [&](std::string_view name, std::string_view state, const MachineReport& machine) {
    return row(name, state,
               machine.slots > 0 ? fmt::format("{}/{}", machine.slots_folding, machine.slots) : "-",
               machine.ns_per_day > 0 ? fmt::format("{:.1f}", machine.ns_per_day) : "-",
               machine.points_per_day > 0 ? grouped(machine.points_per_day) : "-",
               machine.temperature_c ? fmt::format("{:.0f} C", *machine.temperature_c) : "-",
               machine.trouble ? to_string(*machine.trouble) : "");
  };
  std::string text = row("Machine", "State", "Folding", "ns/day", "Points/day", "Heat", "Trouble");
  for (const MachineReport& machine : machines) {
    text += figures(machine.address, kMachineStateNames.of(machine.state), machine);
  }
  const auto [answering, sum] = add_up(machines);
  return text + figures("In all", fmt::format("{} of {}", answering, machines.size()), sum);
}

}  // namespace pleat::control
