#include "pleat/client/web/metrics.h"

#include <algorithm>
#include <optional>

#include "pleat/base/prometheus.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/engine/names.h"

namespace pleat::web {
namespace {

using engine::SlotStatus;
using engine::UnitStatus;
using prometheus::Exposition;
using prometheus::label;

std::string slot_label(engine::SlotId slot) {
  return label("slot", std::to_string(slot));
}

std::optional<double> seconds(std::optional<Duration> duration) {
  return duration ? std::optional(std::chrono::duration<double>(*duration).count()) : std::nullopt;
}

template <typename Map>
double count_at(const Map& counts, const typename Map::key_type& key) {
  return counts.contains(key) ? static_cast<double>(counts.at(key)) : 0;
}

void add_slots(Exposition& out, const engine::Status& status, const Counters& counters) {
  out.begin("slot_info", "A slot's device, and the platform that its core last opened.");
  for (const SlotStatus& slot : status.slots) {
    out.add({slot_label(slot.id), label("kind", engine::kSlotTypeNames.of(slot.type)),
             label("device", slot.device), label("description", slot.description),
             label("platform", slot.opened ? slot.opened->platform : "")},
            1);
  }
  out.begin("slot_state", "1 for the state that a slot is in, 0 for the others.");
  for (const SlotStatus& slot : status.slots) {
    for (const std::string_view state : engine::kSlotStateNames.names) {
      out.add({slot_label(slot.id), label("state", to_lower(state))},
              state == engine::kSlotStateNames.of(slot.state) ? 1 : 0);
    }
  }
  const auto for_slots = [&](std::string_view name, std::string_view help,
                             const std::function<std::optional<double>(const SlotStatus&)>& value) {
    out.begin(name, help);
    for (const SlotStatus& slot : status.slots) {
      out.add({slot_label(slot.id)}, value(slot));
    }
  };
  for_slots("slot_steps_total", "Integration steps made.",
            [&](const SlotStatus& slot) { return count_at(counters.steps, slot.id); });
  for_slots("slot_simulated_seconds_per_day", "Speed; times 1e9, it is ns/day.",
            [&](const SlotStatus& slot) { return speed_of(status, slot.id).ns_per_day / 1e9; });
  for_slots("slot_points_per_day", "Estimated points a day at the present speed.",
            [&](const SlotStatus& slot) { return speed_of(status, slot.id).points_per_day; });
  for_slots("slot_usage_ratio", "The share of its time that the device may fold now.",
            [](const SlotStatus& slot) { return slot.usage_percent / 100.0; });
  for_slots("slot_temperature_celsius", "The device's temperature, if it has a sensor.",
            &SlotStatus::temperature_c);
  for_slots("slot_power_watts", "The device's power draw, if it has a sensor.", &SlotStatus::power_w);
  for_slots("slot_fallbacks", "Preferred platforms that the slot's last core could not use.",
            [](const SlotStatus& slot) {
              return slot.opened ? static_cast<double>(slot.opened->fallbacks.size()) : 0;
            });
}

void add_units(Exposition& out, const engine::Status& status) {
  const auto for_units = [&](std::string_view name, std::string_view help,
                             const std::function<std::optional<double>(const UnitStatus&)>& value) {
    out.begin(name, help);
    for (const UnitStatus& unit : status.units) {
      // Queue ids are reused, so the number of series stays small.
      out.add({slot_label(unit.record.slot), label("unit", std::to_string(unit.record.queue_id))},
              value(unit));
    }
  };
  for_units("unit_progress_ratio", "The share of a unit's steps that are made.", [](const UnitStatus& unit) {
    return static_cast<double>(unit.step) /
           static_cast<double>(std::max<std::int64_t>(1, unit.record.total_steps));
  });
  for_units("unit_time_left_seconds", "Until a running unit's last step.",
            [](const UnitStatus& unit) { return seconds(unit.time_left); });
  for_units("unit_progress_age_seconds", "Since a running unit's core last really advanced.",
            [](const UnitStatus& unit) { return seconds(unit.running ? unit.progress_age : std::nullopt); });
}

}  // namespace

std::string metrics_text(const engine::Status& status, const Counters& counters, net::Traffic traffic) {
  Exposition out;
  out.begin("build_info", "Pleat's version.");
  out.add({label("version", version())}, 1);
  out.begin("problems", "Things that are wrong with the daemon as a whole.");
  out.add({}, static_cast<double>(status.problems.size()));
  out.begin("alerts", "Alerts that have started and not ended.");
  for (const std::string_view kind : engine::kAlertKindNames.names) {
    out.add({label("kind", kind)},
            static_cast<double>(std::ranges::count(status.alerts, engine::kAlertKindNames.parse(kind),
                                                   &engine::Alert::kind)));
  }
  add_slots(out, status, counters);
  add_units(out, status);

  out.begin("units_total", "Units that ended, by outcome.");
  for (const std::string_view outcome : engine::kOutcomeNames.names) {
    out.add({label("outcome", outcome)}, count_at(counters.units, engine::kOutcomeNames.parse(outcome)));
  }
  out.begin("points_total", "Points that servers have granted.");
  out.add({}, counters.credit);
  out.begin("fallbacks_total", "Launches that had to pass over a platform.");
  for (const auto& [key, count] : counters.fallbacks) {
    out.add({slot_label(key.first), label("platform", key.second)}, static_cast<double>(count));
  }
  out.begin("transfer_bytes_total", "Bytes exchanged with servers: units, results and cores.");
  out.add({label("direction", "download")}, static_cast<double>(traffic.received));
  out.add({label("direction", "upload")}, static_cast<double>(traffic.sent));
  return out.text();
}

bool is_healthy(const engine::Status& status) {
  return status.slots.empty() || !std::ranges::all_of(status.slots, [](const SlotStatus& slot) {
           return slot.stalled || slot.state == engine::SlotState::kFailed ||
                  slot.state == engine::SlotState::kDisabled;
         });
}

}  // namespace pleat::web
