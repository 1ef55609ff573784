#include "pleat/client/control/commands.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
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

/// Whether the password would show more than an operator sees.
bool has_secrets(const config::Config& config) {
  const auto any_in = [](const config::Values& values) {
    return std::ranges::any_of(values, [](const auto& entry) {
      return shown_value(config::option_named(entry.first), entry.second, Rights::kOperator) != entry.second;
    });
  };
  return any_in(config.values) || std::ranges::any_of(config.labs, any_in, &config::LabConfig::values) ||
         config::holds_machine_password(config);
}

void require_owner(Rights rights) {
  if (rights < Rights::kOwner) {
    throw Error(
        "a lab can be joined or left only on the machine itself, by an account in the daemon's group. Run "
        "pleatctl there, with sudo if need be");
  }
}

}  // namespace

std::string join_lab(Backend& backend, Rights rights, const engine::LabId& root, config::Values given) {
  require_owner(rights);
  if (config::Lookup(given).text("assignment-servers").empty() || !given.contains("trust-root")) {
    throw Error("a lab needs assignment-servers and trust-root; pleatctl join gives both");
  }
  const engine::Status status = backend.status();
  const engine::LabStatus* known = status.lab(root);
  const config::Joining joining =
      config::plan_join(backend.options().config(), std::move(given),
                        known != nullptr ? std::optional(known->spec.name) : std::nullopt);
  edit_options(backend, joining.edits, rights);
  return joining.name;
}

void leave_lab(Backend& backend, Rights rights, const std::string& name, bool hand_back) {
  require_owner(rights);
  edit_options(backend, {config::plan_leave(backend.options().config(), name, hand_back)}, rights);
}

void edit_options(Backend& backend, const std::vector<config::Edit>& edits, Rights rights) {
  if (edits.empty()) {
    return;
  }
  require_rights(rights, Rights::kOperator, "change options");
  const config::Config& config = backend.options().config();
  // Whoever could replace the password could then give it, and read the secrets.
  const config::Lookup option(config.values);
  const bool unproven = std::ranges::any_of(edits, changes_password) && rights < Rights::kAuthenticated;
  const bool sets_password = std::ranges::any_of(edits, [](const config::Edit& edit) {
    return changes_password(edit) && !std::get<config::SetOption>(edit).value.value_or("").empty();
  });
  if (unproven && sets_password && option.text("password").empty() && has_secrets(config)) {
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
