// Declining an offer costs nothing, so it goes by what is likely: the schedule, the usage, and how much the
// other rules have interrupted lately. Giving a unit up is final, so it goes by what is certain: the best
// speed that the unit has shown here, with no interruption but the schedule and a pause that has an end.
#include "deadlines.h"

#include <algorithm>
#include <cmath>

#include "rules/rule_verdict.h"

namespace pleat::engine {
namespace {

using Seconds = std::chrono::duration<double>;

/// Beyond this a deadline is no constraint, and not worth counting out.
constexpr Duration kHorizon = std::chrono::years(1);
/// A machine that was only busy must not avoid a project for ever.
constexpr Duration kProjectMemory = 24h;

Duration rounded(Seconds time) {
  return std::chrono::duration_cast<Duration>(std::min<Seconds>(time, std::chrono::years(100)));
}

/// A part of the time that the unit was given, so that short units are judged as promptly as long ones.
Duration part_of_life(const Unit& unit, int parts, Duration most) {
  return std::clamp<Duration>((unit.terms.deadline - unit.terms.assigned) / parts, 2s, most);
}

Seconds scheduled_time(const State& state, const Slot& slot, WallTime deadline, Now now) {
  const WallTime from = std::max(now.wall, slot.paused_until.value_or(now.wall));
  return calendar_of(state, slot).open_time(from, std::min(deadline, now.wall + kHorizon));
}

}  // namespace

int hours_per_week(const State& state, const Slot& slot, Now now) {
  const Seconds open = calendar_of(state, slot).open_time(now.wall, now.wall + kWeek) * open_share(slot);
  return std::max(1, static_cast<int>(std::lround(open / 1h)));
}

std::optional<Reason> why_too_long(const State& state, const Slot& slot, const UnitTerms& terms, Now now) {
  if (!slot.spec) {
    return std::nullopt;  // The slot went while it was asking, so the offer is withdrawn anyway.
  }
  std::optional<Seconds> needed = terms.estimate;
  if (const auto known = slot.project_work.find(terms.project());
      known != slot.project_work.end() && now.mono - known->second.measured < kProjectMemory) {
    needed = known->second.time * (100.0 / slot.spec->rules.usage_percent);
  }
  const Seconds allowed = scheduled_time(state, slot, terms.deadline, now) * open_share(slot);
  if (!needed || *needed <= allowed) {
    return std::nullopt;
  }
  return Reason{fmt::format("a unit of project {} would take {}, and this slot has {} before its deadline",
                            terms.coordinates.project, format_duration(rounded(*needed)),
                            format_duration(rounded(allowed))),
                "Allow more hours or a higher usage, or add the project to exclude-projects"};
}

void measure_pace(Turn& turn, CoreRun& run) {
  const std::int64_t step = run.progress.step;
  if (run.progress.phase != coreapi::Phase::kStepping || !run.pace) {
    run.pace = run.progress.phase == coreapi::Phase::kStepping
                   ? std::optional(CoreRun::Pace{step, turn.now.mono, turn.now.mono})
                   : std::nullopt;
    return;
  }
  CoreRun::Pace& pace = *run.pace;
  pace.busy_s +=
      Seconds(turn.now.mono - std::exchange(pace.counted, turn.now.mono)).count() * run.usage_percent / 100;
  Unit& unit = turn.state.units.at(run.unit);
  if (step > pace.step && pace.busy_s > 0 && turn.now.mono - pace.since >= part_of_life(unit, 100, 1min)) {
    if (unit.best_steps_per_s <= 0) {
      // Deadlines are weighed on a Tick, not on a core's report.
      turn.wake_by(turn.now.mono + 1ms);
    }
    unit.best_steps_per_s =
        std::max(unit.best_steps_per_s, static_cast<double>(step - pace.step) / pace.busy_s);
    turn.state.slots.at(run.slot).project_work[unit.terms.project()] = {
        rounded(Seconds(static_cast<double>(run.progress.total_steps) / unit.best_steps_per_s)),
        turn.now.mono};
    pace = {step, turn.now.mono, turn.now.mono};
  }
}

void give_up_if_hopeless(Turn& turn, Unit& unit) {
  const Slot& slot = turn.state.slots.at(unit.slot);
  const CoreRun* run = run_of(turn.state, unit);
  // Once the deadline seems to have passed the clock may be wrong, so the server has the last word.
  // And a unit whose checkpoint cannot travel is kept, since a changed setting must never discard work.
  const bool can_travel = unit.terms.extended && unit.core && unit.core->native;
  if (!can_travel || unit.phase() != Phase::kReady || unit.delivery() || unit.best_steps_per_s <= 0 ||
      !slot.spec || turn.now.wall >= unit.terms.deadline) {
    unit.hopeless_since.reset();
    return;
  }
  const std::int64_t done = std::max(unit.checkpoint_step, run != nullptr ? run->progress.step : 0);
  const Seconds needed(static_cast<double>(unit.total_steps - done) / unit.best_steps_per_s * 100 /
                       slot.spec->rules.usage_percent);
  const Seconds allowed = scheduled_time(turn.state, slot, unit.terms.deadline, turn.now);
  // Whoever mistypes a schedule has this long to mend it.
  const Duration grace = part_of_life(unit, 20, 1h);
  if (needed <= allowed) {
    unit.hopeless_since.reset();
    turn.wake_by(turn.now.mono + grace);
    return;
  }
  unit.hopeless_since = unit.hopeless_since.value_or(turn.now.mono);
  turn.wake_by(*unit.hopeless_since + grace);
  if (turn.now.mono >= *unit.hopeless_since + grace) {
    unit.hopeless_since.reset();
    unit.depart(Departure::kHandBack);
    unit.failure = fmt::format("it needs {} more, and this slot has {} before its deadline",
                               format_duration(rounded(needed)), format_duration(rounded(allowed)));
    turn.warn(fmt::format("{}Handing the unit back, since {}. Allow more hours or a higher usage",
                          label(unit), unit.failure));
    turn.save(unit);
  }
}

}  // namespace pleat::engine
