// The commands that watch and steer the folding.
#include <algorithm>
#include <array>
#include <utility>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/length.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/status_format.h"
#include "pleat/contracts/coreapi/viewer.h"

#include "messages.h"
#include "shell.h"

namespace pleat::control {
namespace {

using engine::Delivery;
using engine::Intent;

std::optional<std::string> word_at(const Words& words, std::size_t place) {
  return place < words.size() ? std::optional(words[place]) : std::nullopt;
}

template <Intent Wanted>
std::string run_intent(Shell& shell, const Words& words) {
  set_intent(shell.backend, shell.rights, word_at(words, 0), Wanted);
  return "";
}

std::string run_pause_for(Shell& shell, const Words& words) {
  set_intent(shell.backend, shell.rights, word_at(words, 1), Intent::kPause, config::parse_length(words[0]));
  return "";
}

template <Delivery How>
std::string run_give_up(Shell& shell, const Words& words) {
  give_up(shell.backend, shell.rights, words[0], How);
  return "";
}

template <typename Event>
std::string run_event(Shell& shell, const Words& /*none*/) {
  require_rights(shell.rights, Rights::kOperator, "command the daemon");
  shell.backend.submit(Event{});
  return "";
}

template <std::string (*Format)(const engine::Status&)>
std::string run_status(Shell& shell, const Words& /*none*/) {
  return Format(shell.backend.status());
}

template <std::string (*Format)(const std::vector<engine::ClosedUnit>&), int Usual>
std::string run_history(Shell& shell, const Words& words) {
  const int count = words.empty() ? Usual : parse_number<int>(words[0]).value_or(0);
  if (count < 1 || count > kMaxHistory) {
    throw Error("the history takes a count from 1 to {}, not '{}'", kMaxHistory, printable(words[0], 40));
  }
  return Format(shell.backend.history(count));
}

std::string run_slot_info(Shell& shell, const Words& /*none*/) {
  return slots_message(shell.backend.status(), shell.backend.options().config(),
                       std::min(shell.rights, Rights::kOperator));
}

std::string run_queue_info(Shell& shell, const Words& /*none*/) {
  return units_message(shell.backend.status(), wall_now());
}

std::string run_simulation_info(Shell& shell, const Words& words) {
  return simulation_message(shell.backend.status(), shell.backend.options().config(), shell.slot(words[0]));
}

std::string run_ppd(Shell& shell, const Words& /*none*/) {
  return pyon_message("ppd", fmt::format("{:.6f}", points_per_day(shell.backend.status())));
}

std::string run_num_slots(Shell& shell, const Words& /*none*/) {
  return pyon_message("num-slots", std::to_string(shell.backend.status().slots.size()));
}

const std::vector<InfoSection>& recent_info(Shell& shell) {
  Surroundings& shared = shell.surroundings;
  if (shell.now >= shared.info_until) {
    shared.info = gather_info(shell.backend.options().config(), shell.backend.inventory());
    shared.info_until = shell.now + std::chrono::minutes(5);
  }
  return shared.info;
}

std::string run_info(Shell& shell, const Words& /*none*/) {
  return info_message(recent_info(shell));
}

std::string run_get_info(Shell& shell, const Words& words) {
  for (const InfoSection& section : recent_info(shell)) {
    for (const auto& [key, value] : section.entries) {
      if (section.title == words[0] && key == words[1]) {
        return value;
      }
    }
  }
  throw Error("there is no '{}' under '{}'; info lists what there is", printable(words[1], 40),
              printable(words[0], 40));
}

/// An update goes on where it left off, so a viewer gets each frame once.
std::string run_trajectory(Shell& shell, const Words& words) {
  const engine::Status status = shell.backend.status();
  const engine::UnitStatus* unit = unit_of(status, shell.slot(words[0]));
  const fs::path folder = unit != nullptr ? shell.backend.unit_folder(unit->record.terms.id) : fs::path();
  std::shared_ptr<TrajectoryFeed> once;
  std::shared_ptr<TrajectoryFeed>& feed =
      shell.current_update != nullptr ? shell.current_update->trajectory : once;
  if (unit == nullptr || coreapi::count_viewer_frames(folder) == 0) {
    feed.reset();
    return pyon_message("topology", R"({"atoms": [], "bonds": []})");
  }
  if (!feed || feed->folder() != folder) {
    feed = std::make_shared<TrajectoryFeed>(folder);
  }
  shell.trajectories.push_back(feed);
  return "";
}

std::string run_wait_for_units(Shell& shell, const Words& /*none*/) {
  for (const engine::UnitStatus& unit : shell.backend.status().units) {
    if (unit.running && shell.current_update == nullptr) {
      shell.awaited_units.insert(unit.record.terms.id);
    }
  }
  return "";
}

/// Ends the wait of each slot that wants work, without undoing a pause or a finish as unpause would.
std::string run_request_work(Shell& shell, const Words& /*none*/) {
  require_rights(shell.rights, Rights::kConsole, "ask for work");
  for (const engine::SlotStatus& slot : shell.backend.status().slots) {
    if (slot.intent == Intent::kFold && slot.state == engine::SlotState::kReady && slot.retry_in) {
      shell.backend.submit(engine::SetIntent{slot.id, Intent::kFold});
    }
  }
  return "";
}

std::string run_screensaver(Shell& shell, const Words& /*none*/) {
  require_rights(shell.rights, Rights::kConsole, "say that the machine is idle");
  if (!std::exchange(shell.shows_screensaver, true)) {
    shell.surroundings.show_screensaver(true);
  }
  return "";
}

std::string run_nothing(Shell& /*shell*/, const Words& /*ignored*/) {
  return "";
}

std::string run_refused(Shell& /*shell*/, const Words& /*ignored*/) {
  throw Error(
      "Pleat does not offer this command: it runs only the cores that a signed assignment names, and "
      "connects to nobody but its lab");
}

// clang-format off
constexpr auto kFoldingCommands = std::to_array<Command>({
  {"status", "", 0, 0, "What each slot is doing, or why it is not folding", run_status<status_text>},
  {"status-json", "", 0, 0, "The same as JSON", run_status<status_json>},
  {"labs", "", 0, 0, "The labs that are joined, with the trouble of each", run_status<labs_text>},
  {"labs-json", "", 0, 0, "The same as JSON", run_status<labs_json>},
  {"history", "[COUNT]", 0, 1, "Past units, the newest first", run_history<history_text, 20>},
  {"history-json", "[COUNT]", 0, 1, "The same as JSON", run_history<history_json, kMaxHistory>},
  {"history-csv", "[COUNT]", 0, 1, "The same as CSV", run_history<history_csv, kMaxHistory>},
  {"info", "", 0, 0, "The program, the machine and its GPUs", run_info},
  {"get-info", "SECTION KEY", 2, 2, "One value of info", run_get_info},
  {"slot-info", "", 0, 0, "The slots", run_slot_info},
  {"num-slots", "", 0, 0, "How many slots there are", run_num_slots},
  {"queue-info", "", 0, 0, "The units", run_queue_info},
  {"simulation-info", "SLOT", 1, 1, "A slot's present unit", run_simulation_info},
  {"trajectory", "SLOT", 1, 1, "Its atoms and their positions so far", run_trajectory},
  {"ppd", "", 0, 0, "Points per day, in all", run_ppd},
  {"pause", "[SLOT]", 0, 1, "Stop folding, keeping the work", run_intent<Intent::kPause>},
  {"pause-for", "LENGTH [SLOT]", 1, 2, "The same for a time, such as 2h", run_pause_for},
  {"unpause", "[SLOT]", 0, 1, "Fold, and retry whatever was waiting", run_intent<Intent::kFold>},
  {"finish", "[SLOT]", 0, 1, "Finish the present unit, then pause", run_intent<Intent::kFinish>},
  {"hand-back", "UNIT", 1, 1, "Return a unit with its checkpoint", run_give_up<Delivery::kHandedBack>},
  {"dump", "UNIT", 1, 1, "Give a unit up", run_give_up<Delivery::kDumped>},
  {"wait-for-units", "", 0, 0, "Hold the prompt back until the running units end", run_wait_for_units},
  {"screensaver", "", 0, 0, "Count the machine as idle until this connection closes", run_screensaver},
  {"request-ws", "", 0, 0, "Ask for work now", run_request_work},
  {"do-cycle", "", 0, 0, "Let the scheduler look again", run_event<engine::Tick>},
  {"shutdown", "", 0, 0, "Checkpoint and exit", run_event<engine::Shutdown>},
  {"request-id", "", 0, 0, "Does nothing: the client's key is its id", run_nothing},
  {"mask-unit-state", "", 0, kAnyCount, "Does nothing", run_nothing},
  {"download-core", "", 0, kAnyCount, "Refused", run_refused},
  {"bond", "", 0, kAnyCount, "Refused", run_refused},
  {"inject", "", 0, kAnyCount, "Refused", run_refused},
});
// clang-format on

}  // namespace

std::span<const Command> folding_commands() {
  return kFoldingCommands;
}

}  // namespace pleat::control
