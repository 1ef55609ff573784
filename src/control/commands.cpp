#include "pleat/control/commands.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::control {

void set_intent(Backend& backend, const std::optional<std::string>& slot, engine::Intent intent) {
  const std::optional<int> id = slot ? parse_number<int>(*slot) : std::nullopt;
  if (slot && (!id || std::ranges::count(backend.status().slots, *id, &engine::SlotStatus::id) == 0)) {
    throw Error("there is no slot '{}'; pleatctl status lists the slots", printable(*slot, 40));
  }
  backend.submit(engine::SetIntent{id, intent});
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

}  // namespace pleat::control
