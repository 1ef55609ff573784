// The rules for sharing a machine. Each either stops a slot, with a reason, or lowers its usage. None touches
// a unit: a core that is stopped saves its last step, and the reconciler starts it again when the reason
// goes.
#include "rule_verdict.h"

#include <algorithm>

namespace pleat::engine {
namespace {

using Seconds = std::chrono::duration<double>;

/// The wall clock can jump, and the monotonic one stands still in a sleep.
constexpr Duration kRuleClockWatch = 1min;
constexpr Duration kReadingLifetime = 10s;
/// How long the share of open time remembers, and how much open time it assumes at the start.
constexpr Seconds kShareMemory = std::chrono::days(7);
constexpr Seconds kAssumedOpenTime = 12h;

Hindrance paused(std::string text, std::string remedy = "") {
  return {SlotState::kPaused, {std::move(text), std::move(remedy)}};
}

Hindrance paused_until(const std::string& why, WallTime end, const Calendar& calendar, Now now) {
  return {SlotState::kPaused, {why + " until " + calendar.local_time(end)}, now.mono + (end - now.wall)};
}

std::optional<MonoTime> idle_from(const State& state, Duration idle_time) {
  const std::optional<host::Presence>& presence = state.surroundings.presence;
  return presence && presence->idle_since ? std::optional(*presence->idle_since + idle_time) : std::nullopt;
}

Reason unknown_idleness(const std::string& consequence) {
  return {consequence + ", since the idle state is unknown", "Run pleat-idle in the desktop session"};
}

/// The rules whose times nobody can foresee.
std::optional<Hindrance> interruption(const State& state, const Slot& slot, Now now) {
  const Rules& rules = slot.spec->rules;
  if (rules.pause_on_battery && state.surroundings.power.on_battery) {
    return paused("on battery", "Plug the machine in");
  }
  for (const std::string& name : rules.pause_for) {
    if (state.surroundings.programs.contains(name)) {
      return paused(name + " is running");
    }
  }
  if (const std::optional<bool> idle = is_idle_for(state, rules.idle_time, now);
      rules.only_when_idle && idle != true) {
    return idle ? Hindrance{SlotState::kPaused, {"waiting for idle"}, idle_from(state, rules.idle_time)}
                : Hindrance{SlotState::kPaused, unknown_idleness("waiting for idle")};
  }
  if (rules.yield_percent && slot.rule_state.yielding) {
    return paused("another program is using the GPU");
  }
  if (rules.max_temperature_c && slot.rule_state.thermostat.overheated()) {
    return paused(fmt::format("the GPU is cooling to {} C, which even the least usage exceeds",
                              *rules.max_temperature_c),
                  "Check its cooling, or raise max-temperature");
  }
  return std::nullopt;
}

bool is_stopped_by_user(const Slot& slot) {
  return slot.intent == Intent::kPause || slot.paused_on_start || slot.spec->rules.switched_off;
}

bool needs_sensors(const State& state, const Slot& slot, Now now) {
  if (slot.spec->type != SlotType::kGpu || !has_device(slot)) {
    return false;
  }
  const bool watching = slot.rule_state.yielding || slot.rule_state.thermostat.overheated();
  return !runs_on(state, slot).empty() ||
         (watching && !is_stopped_by_user(slot) && calendar_of(state, slot).is_open(now.wall));
}

void add_notes(const State& state, const Slot& slot, std::vector<Reason>& notes) {
  const Rules& rules = slot.spec->rules;
  const std::optional<host::SensorReading>& reading = slot.rule_state.reading;
  if (rules.max_temperature_c && slot.spec->type == SlotType::kCpu) {
    notes.push_back({"max-temperature does nothing here, since a CPU slot has no temperature sensor",
                     "Lower cpus or cpu-usage instead"});
  } else if (rules.max_temperature_c && reading && !reading->temperature_c) {
    notes.push_back({"max-temperature cannot be held, since this GPU has no temperature sensor: " +
                         reading->why_no_temperature,
                     "Lower gpu-usage instead"});
  }
  if (rules.yield_percent && reading && !reading->why_others_hidden.empty()) {
    notes.push_back({"yield-gpu may miss other programs: " + reading->why_others_hidden,
                     "Name them in pause-while-running"});
  }
  if (rules.block_sleep && !state.surroundings.why_sleep_not_blocked.empty()) {
    notes.push_back({"the machine cannot be kept awake: " + state.surroundings.why_sleep_not_blocked,
                     "Check that logind runs, and that polkit allows this user inhibit-block-sleep"});
  }
  if (!rules.only_when_idle && rules.watches_presence() && !state.surroundings.presence) {
    notes.push_back(unknown_idleness("active-usage applies all the time"));
  }
}

void announce(Turn& turn, Slot& slot) {
  const std::optional<Hindrance> hindrance = hindrance_by_rules(turn.state, slot, turn.now);
  const std::string text = hindrance ? hindrance->reason.text : "";
  if (std::exchange(slot.rule_state.announced, text) != text) {
    turn.info(label(slot.id) + (hindrance ? "Not folding: " + text : "Free to fold again"));
  }
}

void count_open_time(Turn& turn, Slot& slot) {
  RuleState& rule_state = slot.rule_state;
  if (const auto last = std::exchange(rule_state.counted, std::nullopt)) {
    const Seconds passed = turn.now.mono - last->first;
    const double kept = std::max(0.0, 1 - passed / kShareMemory);
    rule_state.scheduled_s = rule_state.scheduled_s * kept + passed.count();
    // Time under active-usage or the thermostat counts for as much as it gets done.
    const double worth =
        last->second ? 1.0 * usage_percent(turn.state, slot, turn.now) / slot.spec->rules.usage_percent : 0;
    rule_state.open_s = rule_state.open_s * kept + worth * passed.count();
  }
  if (!is_stopped_by_user(slot) && calendar_of(turn.state, slot).is_open(turn.now.wall)) {
    rule_state.counted = {turn.now.mono, !interruption(turn.state, slot, turn.now)};
  }
}

void throttle(Turn& turn, RunId id, int usage) {
  CoreRun& run = turn.state.runs.at(id);
  if (usage == run.usage_percent) {
    return;
  }
  // The speed so far no longer says when the unit will end, unless this is only the thermostat's trim.
  if (run.first_step && std::abs(usage - run.usage_percent) * 4 > run.usage_percent) {
    run.first_step = {run.stepped_at, run.progress.step};
    // Nor may silence at the old usage count as a stall at the new one.
    run.advanced_at = turn.now.mono;
  }
  run.usage_percent = usage;
  turn.act(ThrottleCore{id, usage});
}

void wake_for_rules(Turn& turn, const Slot& slot) {
  const Rules& rules = slot.spec->rules;
  for (const std::optional<WallTime>& time :
       {slot.paused_until, calendar_of(turn.state, slot).next_change(turn.now.wall)}) {
    if (time) {
      turn.wake_by(turn.now.mono + std::min(*time - turn.now.wall, kRuleClockWatch));
    }
  }
  if (rules.watches_presence()) {
    turn.wake_by(idle_from(turn.state, rules.idle_time).value_or(MonoTime{}));
  }
}

}  // namespace

Calendar calendar_of(const State& state, const Slot& slot) {
  return {slot.spec->rules.schedule, state.surroundings.zone};
}

std::optional<bool> is_idle_for(const State& state, Duration idle_time, Now now) {
  if (state.screensavers > 0) {
    return true;
  }
  if (!state.surroundings.presence) {
    return std::nullopt;
  }
  return idle_from(state, idle_time).value_or(MonoTime::max()) <= now.mono;
}

Hindrance pause_by_user(const State& state, const Slot& slot, Now now) {
  Hindrance hindrance = paused("paused by user");
  if (const std::optional<WallTime> end = slot.paused_until) {
    const Calendar calendar = calendar_of(state, slot);
    hindrance = calendar.is_open(*end)
                    ? paused_until("paused by user", *end, calendar, now)
                    : paused_until("paused by user, and then by the schedule,",
                                   calendar.next_change(*end).value_or(*end), calendar, now);
  }
  hindrance.reason.remedy = "Run pleatctl unpause";
  return hindrance;
}

std::optional<Hindrance> hindrance_by_rules(const State& state, const Slot& slot, Now now) {
  if (state.surroundings.going_down) {
    return paused("the machine is going to sleep or shutting down");
  }
  if (slot.spec->rules.switched_off) {
    return paused("power is light, which leaves GPUs alone", "Set power to medium or full");
  }
  if (const Calendar calendar = calendar_of(state, slot); !calendar.is_open(now.wall)) {
    return paused_until("outside the schedule", calendar.next_change(now.wall).value_or(now.wall), calendar,
                        now);
  }
  return interruption(state, slot, now);
}

int usage_ceiling(const State& state, const Slot& slot, Now now) {
  const Rules& rules = slot.spec->rules;
  return is_idle_for(state, rules.idle_time, now) == true
             ? rules.usage_percent
             : std::min(rules.usage_percent, rules.active_usage_percent);
}

int usage_percent(const State& state, const Slot& slot, Now now) {
  return std::min(usage_ceiling(state, slot, now), slot.rule_state.thermostat.usage_percent());
}

double open_share(const Slot& slot) {
  return (slot.rule_state.open_s + kAssumedOpenTime.count()) /
         (slot.rule_state.scheduled_s + kAssumedOpenTime.count());
}

void describe_rules(const State& state, const Slot& slot, Now now, SlotStatus& status) {
  status.usage_percent = usage_percent(state, slot, now);
  if (slot.rule_state.reading && now.mono - slot.rule_state.read_at <= kReadingLifetime) {
    status.temperature_c = slot.rule_state.reading->temperature_c;
    status.power_w = slot.rule_state.reading->power_w;
  }
  add_notes(state, slot, status.notes);
}

void follow_rules(Turn& turn, Slot& slot) {
  if (slot.paused_until.value_or(WallTime::max()) <= turn.now.wall) {
    slot.paused_until.reset();
    slot.intent = Intent::kFold;
    turn.save(slot);
    turn.info(label(slot.id) + "Unpaused");
  }
  if (slot.spec) {
    count_open_time(turn, slot);
    wake_for_rules(turn, slot);
  }
  if (slot.spec && !slot.spec->retiring) {
    announce(turn, slot);
  }
}

void apply_usage_and_needs(Turn& turn, Slot& slot) {
  State& state = turn.state;
  Needs needs{.sensors = slot.spec && needs_sensors(state, slot, turn.now)};
  for (const UnitId& unit : slot.units) {
    const std::optional<RunId> id = state.units.at(unit).run();
    if (!id) {
      continue;
    }
    CoreRun& run = state.runs.at(*id);
    needs.delay_sleep = needs.delay_sleep || !run.unkillable;
    if (slot.spec && run.task == coreapi::Task::kFold && !run.stopped_at) {
      needs.block_sleep = slot.spec->rules.block_sleep && !state.surroundings.power.on_battery;
      throttle(turn, *id, usage_percent(state, slot, turn.now));
    }
  }
  if (std::exchange(slot.rule_state.needs, needs) != needs) {
    turn.effects.needs[slot.id] = needs;
  }
}

}  // namespace pleat::engine
