#include "hooks.h"

#include <boost/algorithm/string/replace.hpp>

#include "pleat/base/error.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/config/editor.h"
#include "pleat/client/config/shown.h"
#include "pleat/client/engine/names.h"

namespace pleat::daemon {
namespace {

constexpr Duration kTimeLimit = std::chrono::seconds(30);

/// A program that fails often repeats its arguments, which may hold a token.
std::string without_arguments(std::string text, const io::ProcessSpec& spec) {
  constexpr std::size_t kShortestToken = 8;
  for (const std::string& argument : spec.arguments) {
    for (const std::string& part : split(argument, " /?&=:@")) {
      if (part.size() >= kShortestToken) {
        boost::replace_all(text, part, config::kMask);
      }
    }
  }
  return text;
}

void run_to_end(const io::ProcessSpec& spec) {
  try {
    const io::Captured hook = io::run_captured(spec, kTimeLimit);
    if (!hook.status) {
      log::warning("The hook {} was killed after {}. Make it return sooner", spec.program.string(),
                   format_duration(kTimeLimit));
    } else if (!hook.status->success()) {
      log::warning("The hook {} ended with {}{}{}", spec.program.string(), hook.status->describe(),
                   hook.errors.empty() ? "" : ": ",
                   printable(trim(without_arguments(hook.errors, spec)), 300));
    }
  } catch (const Error& error) {
    log::warning("The hook did not start: {}. Check the hook option", error.what());
  }
}

/// Whether it is a variable that gives an option, and the log would hide that.
bool holds_secret(std::string_view variable, const std::string& value) {
  constexpr std::string_view kPrefix = "PLEAT_";
  const config::Option* option =
      variable.starts_with(kPrefix) ? config::find_option(variable.substr(kPrefix.size())) : nullptr;
  return option != nullptr && (option->name == "hook" || config::is_hidden(*option, value));
}

}  // namespace

void Hooks::run(const std::vector<std::string>& command, const engine::ClosedUnit& unit) {
  if (unit.outcome == engine::Outcome::kWithdrawn ||
      unit.record.departure() == engine::Departure::kNotNeeded) {
    return;
  }
  const engine::UnitRecord& record = unit.record;
  const engine::Coordinates& at = record.terms.coordinates;
  start(command, record.slot,
        {{"PLEAT_EVENT", is_completed(unit.outcome) ? "completed" : "failed"},
         {"PLEAT_OUTCOME", std::string(engine::kOutcomeNames.of(unit.outcome))},
         {"PLEAT_REASON", printable(record.failure)},
         {"PLEAT_PROJECT", std::to_string(at.project)},
         {"PLEAT_RUN", std::to_string(at.run)},
         {"PLEAT_CLONE", std::to_string(at.clone)},
         {"PLEAT_GEN", std::to_string(at.gen)},
         {"PLEAT_CREDIT", fmt::format("{:.0f}", unit.credit)},
         {"PLEAT_PLATFORM", record.platform},
         {"PLEAT_NS_PER_DAY", fmt::format("{:.2f}", record.ns_per_day)},
         {"PLEAT_ENERGY_WH", record.energy_wh ? fmt::format("{:.3f}", *record.energy_wh) : ""}});
}

void Hooks::run(const std::vector<std::string>& command, const engine::SlotFailure& failure) {
  start(command, failure.slot,
        {{"PLEAT_EVENT", "slot-failed"},
         {"PLEAT_REASON", printable(failure.reason.text)},
         {"PLEAT_REMEDY", printable(failure.reason.remedy)}});
}

void Hooks::run(const std::vector<std::string>& command, const engine::AlertChange& change) {
  const engine::Alert& alert = change.alert;
  start(command, alert.slot,
        {{"PLEAT_EVENT", change.ended ? "alert-ended" : "alert"},
         {"PLEAT_ALERT", std::string(engine::kAlertKindNames.of(alert.kind))},
         {"PLEAT_REASON", printable(alert.reason.text)},
         {"PLEAT_REMEDY", printable(alert.reason.remedy)}});
}

void Hooks::start(const std::vector<std::string>& command, std::optional<engine::SlotId> slot,
                  const io::Environment& facts) {
  if (command.empty()) {
    return;
  }
  io::ProcessSpec spec{.program = command.front(), .arguments = {command.begin() + 1, command.end()}};
  std::erase_if(spec.environment, [](const auto& entry) { return holds_secret(entry.first, entry.second); });
  spec.environment["PLEAT_SLOT"] = slot ? std::to_string(*slot) : "";
  for (const auto& [name, value] : facts) {
    spec.environment[name] = value;
  }
  workers_.start([spec](const std::stop_token&) { run_to_end(spec); });
}

}  // namespace pleat::daemon
