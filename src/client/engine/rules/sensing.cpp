// What news from the machine and its sensors changes.
#include <algorithm>

#include "rule_verdict.h"

namespace pleat::engine {
namespace {

/// A page that scrolls is no reason to stop, and a game's loading screen is none to start.
constexpr Duration kTimeToYield = 3s;
constexpr Duration kTimeToReturn = 15s;
/// Over a longer gap between readings the power is unknown.
constexpr Duration kLongestGap = 10s;

void weigh_other_programs(RuleState& rule_state, int busy_percent, MonoTime now) {
  const double load = rule_state.reading->others_percent.value_or(0);
  if (rule_state.yielding ? load >= busy_percent / 2.0 : load < busy_percent) {
    rule_state.yield_doubted_since.reset();
    return;
  }
  rule_state.yield_doubted_since = rule_state.yield_doubted_since.value_or(now);
  if (now - *rule_state.yield_doubted_since >= (rule_state.yielding ? kTimeToReturn : kTimeToYield)) {
    rule_state.yielding = !rule_state.yielding;
    rule_state.yield_doubted_since.reset();
  }
}

/// The whole card's energy is split evenly between the units that are using it.
void count_energy(Turn& turn, const Slot& slot, double watts, Duration time) {
  std::vector<Unit*> units;
  for (const CoreRun* run : runs_on(turn.state, slot)) {
    if (run->task == coreapi::Task::kFold && run->uses_device() && !run->held) {
      units.push_back(&turn.state.units.at(run->unit));
    }
  }
  const double hours = std::chrono::duration<double, std::ratio<3600>>(time).count();
  for (Unit* unit : units) {
    unit->energy_wh = unit->energy_wh.value_or(0) + watts * hours / static_cast<double>(units.size());
  }
}

}  // namespace

void distrust_gpus(Turn& turn) {
  std::erase_if(turn.state.passed_tests, [&](const std::string& key) {
    const bool of_gpu = std::ranges::any_of(turn.state.slots, [&](const auto& entry) {
      const std::optional<SlotSpec>& spec = entry.second.spec;
      return spec && spec->type == SlotType::kGpu && key.ends_with(test_key("", spec->fingerprint));
    });
    if (of_gpu) {
      turn.effects.changes.emplace_back(TestResult{key, false});
    }
    return of_gpu;
  });
}

void on_event(Turn& turn, const Sensed& event) {
  const bool was_going_down = std::exchange(turn.state.surroundings, event.surroundings).going_down;
  if (was_going_down == event.surroundings.going_down) {
    return;
  }
  for (auto& [id, run] : turn.state.runs) {
    run.disturbed = true;
  }
  if (was_going_down) {
    turn.info("The machine has woken");
    distrust_gpus(turn);
    turn.act(ProbeDevices{});
  }
}

void on_event(Turn& turn, const SensorsRead& event) {
  const auto found = turn.state.slots.find(event.slot);
  if (found == turn.state.slots.end() || !found->second.spec) {
    return;
  }
  Slot& slot = found->second;
  RuleState& rule_state = slot.rule_state;
  const Rules& rules = slot.spec->rules;
  const host::SensorReading& reading = event.reading;
  const Duration gap = turn.now.mono - std::exchange(rule_state.read_at, turn.now.mono);
  const bool had_temperature = !rule_state.reading || rule_state.reading->temperature_c;
  rule_state.reading = reading;
  if (gap > kLongestGap) {
    rule_state.yield_doubted_since.reset();
  }
  if (reading.power_w) {
    count_energy(turn, slot, *reading.power_w, gap <= kLongestGap ? gap : 0s);
  }
  if (rules.yield_percent) {
    weigh_other_programs(rule_state, *rules.yield_percent, turn.now.mono);
  }
  // Without a reading the thermostat stays where it was, which is the safer guess. But a resting card may
  // stop answering, and would then be waited for without end.
  if (!reading.temperature_c && rule_state.thermostat.overheated()) {
    rule_state.thermostat = {};
  }
  if (rules.max_temperature_c && reading.temperature_c) {
    rule_state.thermostat.observe(*reading.temperature_c, *rules.max_temperature_c,
                                  usage_ceiling(turn.state, slot, turn.now), turn.now.mono);
  } else if (rules.max_temperature_c && had_temperature) {
    turn.warn(fmt::format("{}max-temperature cannot be held, since this GPU has no temperature sensor: {}",
                          label(slot.id), reading.why_no_temperature));
  }
}

void on_event(Turn& turn, const ScreensaverShown& event) {
  turn.state.screensavers = std::max(0, turn.state.screensavers + (event.shown ? 1 : -1));
}

}  // namespace pleat::engine
