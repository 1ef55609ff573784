// Other daemons, watched and steered through their command sockets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/client/config/config.h"
#include "pleat/client/control/client.h"
#include "pleat/client/engine/state.h"

namespace pleat::control {

/// For each step of a conversation, after which the machine counts as away.
inline constexpr Duration kMachinePatience = std::chrono::seconds(3);
/// In place of an address, for the daemon that has the list.
inline constexpr const char* kThisMachine = "this";

enum class MachineState { kAsking, kAway, kRefused, kFolding, kFinishing, kPaused, kWaiting, kFailed };

struct MachineReport {
  std::string address;
  MachineState state = MachineState::kAsking;
  int slots = 0;
  int slots_folding = 0;
  double ns_per_day = 0;
  double points_per_day = 0;
  /// Of its hottest device.
  std::optional<double> temperature_c;
  /// Why it cannot be asked, or the first thing that is wrong there.
  std::optional<engine::Reason> trouble;

  bool has_answered() const { return state > MachineState::kRefused; }
};

DaemonAddress address_of(const config::MachineConfig& machine);
/// Throws if that is not a daemon's status.
MachineReport summarize_machine(const std::string& address, std::string_view status_json);
/// Blocks while it gives the `order`, if any, to all of the machine's slots and then asks for its status. A
/// failure is in the report.
MachineReport ask_machine(const std::string& address, const DaemonAddress& daemon,
                          std::optional<engine::Intent> order);

/// One line: {"machines":[...],"totals":{...}}
std::string machines_json(const std::vector<MachineReport>& machines);
std::string machines_text(const std::vector<MachineReport>& machines);

}  // namespace pleat::control
