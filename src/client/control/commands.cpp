#include "pleat/client/control/commands.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"

namespace pleat::control {

engine::SlotId find_slot(const Backend& backend, const std::string& slot) {
  const std::optional<int> id = parse_number<int>(slot);
  if (!id || std::ranges::count(backend.status().slots, *id, &engine::SlotStatus::id) == 0) {
    throw Error("there is no slot '{}'; pleatctl status lists the slots", printable(slot, 40));
  }
  return *id;
}

void set_intent(Backend& backend, Rights rights, const std::optional<std::string>& slot,
                engine::Intent intent, std::optional<Duration> length) {
  const bool finishes = intent == engine::Intent::kFinish;
  require_rights(rights, finishes ? Rights::kOperator : Rights::kConsole,
                 finishes ? "end the folding" : "pause or resume");
  backend.submit(
      engine::SetIntent{slot ? std::optional(find_slot(backend, *slot)) : std::nullopt, intent, length});
}

void give_up(Backend& backend, Rights rights, const std::string& unit, engine::Delivery delivery) {
  require_rights(rights, Rights::kOperator, "give up a unit");
  const std::optional<int> queue_id =
      parse_number<int>(to_lower(unit).starts_with("wu") ? unit.substr(2) : unit);
  const std::vector<engine::UnitStatus> units = backend.status().units;
  const auto found = std::ranges::find_if(units, [&](const engine::UnitStatus& status) {
    return status.record.queue_id == queue_id || status.record.terms.id == unit;
  });
  if (found == units.end()) {
    throw Error("there is no unit '{}'; pleatctl status lists the units", printable(unit, 60));
  }
  // A result that cannot be delivered may be dumped; one that is simply on its way may not.
  if (found->record.phase() == engine::Phase::kSending &&
      (delivery != engine::Delivery::kDumped || !found->trouble)) {
    throw Error("unit {} is already on its way to the server", unit);
  }
  if (delivery == engine::Delivery::kHandedBack && !found->record.terms.extended) {
    throw Error("the server of unit {} cannot take a checkpoint back; finish the unit, or dump it", unit);
  }
  if (delivery == engine::Delivery::kHandedBack && !found->native_core.value_or(true)) {
    throw Error("the core of unit {} cannot pack its checkpoint; finish the unit, or dump it", unit);
  }
  backend.submit(engine::GiveUp{found->record.terms.id, delivery});
}

namespace {

bool changes_password(const config::Edit& edit) {
  const auto* set = std::get_if<config::SetOption>(&edit);
  return set != nullptr && set->value != config::kMask &&
         config::find_option(set->name) == config::find_option("password");
}

}  // namespace

void edit_options(Backend& backend, const std::vector<config::Edit>& edits, Rights rights) {
  if (edits.empty()) {
    return;
  }
  require_rights(rights, Rights::kOperator, "change options");
  const config::Config& config = backend.options().config();
  // Whoever could replace the password could then give it, and read the secrets.
  const config::Lookup option(config.values);
  const bool has_secrets =
      !option.text("passkey").empty() || !option.text("proxy-pass").empty() ||
      (option.text("proxy") + option.text("assignment-servers")).find('@') != std::string::npos;
  const bool unproven = std::ranges::any_of(edits, changes_password) && rights < Rights::kAuthenticated;
  const bool sets_password = std::ranges::any_of(edits, [](const config::Edit& edit) {
    return changes_password(edit) && !std::get<config::SetOption>(edit).value.value_or("").empty();
  });
  if (unproven && sets_password && option.text("password").empty() && has_secrets) {
    throw Error(
        "the first password would show the passkey and any login, so set it with pleatctl or in "
        "config.xml");
  }
  if (unproven && !option.text("password").empty()) {
    throw Error("changing the password needs the present one; give it first, or edit config.xml");
  }
  backend.options().edit(edits, reach_of(rights));
}

}  // namespace pleat::control
