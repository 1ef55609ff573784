#include "pleat/control/commands.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/config/lookup.h"

namespace pleat::control {
namespace {

/// Forms send every field back, the masked ones too.
bool is_mask_written_back(const config::Config& config, const config::SetOption& edit) {
  const config::Option* option = config::find_option(edit.name);
  return option != nullptr && edit.value == config::kMask &&
         (is_secret(*option) || shown_value(*option, config::Lookup(config.values).text(option->name),
                                            Rights::kOperator) == config::kMask);
}

}  // namespace

void set_intent(Backend& backend, const std::optional<std::string>& slot, engine::Intent intent,
                std::optional<Duration> length) {
  const std::optional<int> id = slot ? parse_number<int>(*slot) : std::nullopt;
  if (slot && (!id || std::ranges::count(backend.status().slots, *id, &engine::SlotStatus::id) == 0)) {
    throw Error("there is no slot '{}'; pleatctl status lists the slots", printable(*slot, 40));
  }
  backend.submit(engine::SetIntent{id, intent, length});
}

void give_up(Backend& backend, const std::string& unit, engine::Delivery delivery) {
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
  if (found->record.phase == engine::Phase::kSending &&
      (delivery != engine::Delivery::kDumped || !found->trouble)) {
    throw Error("unit {} is already on its way to the server", unit);
  }
  if (delivery == engine::Delivery::kHandedBack && !found->record.terms.extended) {
    throw Error("the server of unit {} cannot take a checkpoint back; finish the unit, or dump it", unit);
  }
  backend.submit(engine::GiveUp{found->record.terms.id, delivery});
}

void edit_options(Backend& backend, std::vector<config::Edit> edits, Rights rights) {
  if (rights < Rights::kOperator) {
    throw Error("changing options needs the password");
  }
  const config::Config& config = backend.options().config();
  std::erase_if(edits, [&](const config::Edit& edit) {
    const auto* set = std::get_if<config::SetOption>(&edit);
    return set != nullptr && is_mask_written_back(config, *set);
  });
  // Whoever could replace the password could then give it, and read the secrets.
  const bool replaces_password = std::ranges::any_of(edits, [](const config::Edit& edit) {
    const auto* set = std::get_if<config::SetOption>(&edit);
    return set != nullptr && config::find_option(set->name) == config::find_option("password");
  });
  if (replaces_password && rights < Rights::kAuthenticated &&
      !config::Lookup(config.values).text("password").empty()) {
    throw Error("changing the password needs the present one; give it first, or edit config.xml");
  }
  if (!edits.empty()) {
    backend.options().edit(edits, reach_of(rights));
  }
}

Duration parse_length(std::string_view text) {
  constexpr double kYear = 365 * 86400;
  const std::string lower = to_lower(trim(text));
  double seconds = 0;
  for (std::string_view rest = lower; !rest.empty();) {
    const std::size_t end = rest.find_first_of("smhd");
    const std::optional<double> count = parse_number<double>(trim(rest.substr(0, end)));
    if (end == std::string_view::npos || !(count >= 0)) {
      seconds = 0;
      break;
    }
    seconds += *count * (rest[end] == 's' ? 1 : rest[end] == 'm' ? 60 : rest[end] == 'h' ? 3600 : 86400);
    rest.remove_prefix(end + 1);
  }
  if (!(seconds >= 1 && seconds <= kYear)) {
    throw Error("'{}' is not a length of time from a second to a year; write it like 30m, 2h or 1h30m",
                printable(text, 40));
  }
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace pleat::control
