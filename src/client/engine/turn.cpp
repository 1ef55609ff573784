#include "turn.h"

#include <algorithm>

#include "pleat/base/encoding.h"
#include "pleat/client/engine/names.h"

#include "labs/accounts.h"

namespace pleat::engine {
namespace {

constexpr Duration kFirstDelay = 2s;
/// A full disk is cheap to look at again, and a person may be waiting to see the effect of making room.
constexpr Duration kDiskFullCap = 30s;
/// A server may ask for patience, but not for a GPU to idle all day.
constexpr Duration kRetryAfterCap = 1h;
constexpr Duration kMissCap = 1h;

/// A number in [0, 1), from a linear congruential generator.
double draw(std::uint64_t& random) {
  random = random * 6364136223846793005U + 1442695040888963407U;
  return static_cast<double>(random >> 11) / static_cast<double>(std::uint64_t{1} << 53);
}

Duration doubled(Duration first, int times, Duration cap) {
  return std::min(cap, first * (std::int64_t{1} << std::clamp(times, 0, 20)));
}

/// Generations follow one another, so a result often makes the work that a slot was just refused.
void ask_again(State& state, const LabId& lab) {
  for (auto& [id, slot] : state.slots) {
    LabAccount& account = open_account(slot, lab);
    if (account.refused) {
      account.fetch = {};
    }
    account.ask_again = account.asked_at.has_value();
  }
}

/// A host that fails unit after unit, for a cause that no test shows, must not run through the whole project.
void count_outcome(Slot& slot, const Unit& unit, Outcome outcome, Now now) {
  if (unit.departure() == Departure::kNotNeeded) {
    return;
  }
  const bool useful = is_completed(outcome);
  slot.finished += useful && outcome != Outcome::kChecked && unit.delivery() == Delivery::kFinished ? 1 : 0;
  LabAccount& account = open_account(slot, unit.terms.lab);
  account.misses = useful ? 0 : account.misses + 1;
  if (account.misses > 1) {
    account.refused = false;
    account.fetch = {
        .until = now.mono + doubled(kFirstDelay, 2 * (account.misses - 2), kMissCap),
        .reason = {fmt::format("the last {} units did not finish here: {}", account.misses, unit.failure),
                   "See the log, and run pleatctl doctor"}};
  }
}

}  // namespace

void Turn::wake_by(MonoTime time) {
  if (time > now.mono) {
    effects.wake_at = std::min(effects.wake_at.value_or(time), time);
  }
}

bool Turn::due(const Backoff& backoff) {
  wake_by(backoff.until);
  return !backoff.waiting(now);
}

void Turn::back_off(Backoff& backoff, const Failure& failure, Duration cap, const std::string& label) {
  const Duration full =
      doubled(kFirstDelay, backoff.failures, failure.fault == Fault::kDiskFull ? kDiskFullCap : cap);
  const Duration delay = std::max(std::chrono::duration_cast<Duration>(full * (0.5 + draw(state.random) / 2)),
                                  std::min(failure.retry_after.value_or(0s), kRetryAfterCap));
  backoff = {backoff.failures + 1, now.mono + delay, failure.reason};
  // While something is folding, a server's lack of more work is routine.
  const bool routine = failure.fault == Fault::kNoWork && !state.runs.empty();
  act(Log{routine ? log::Level::kInfo : log::Level::kWarning,
          fmt::format("{}{}. Trying again in {}{}", label, to_string(failure.reason), format_duration(delay),
                      routine || !failure.reason.remedy.empty() ? "" : "; if this lasts, tell the lab")});
}

bool Turn::adopt(const UnitRecord& unit) {
  const bool is_new = state.units.emplace(unit.terms.id, Unit{unit}).second;
  if (is_new) {
    state.slots.at(unit.slot).units.insert(unit.terms.id);
  }
  return is_new;
}

void Turn::acquit_units_of(SlotId slot) {
  for (auto& [id, unit] : state.units) {
    if (unit.slot == slot) {
      unit.suspected.reset();
      if (std::exchange(unit.errors, 0) > 0) {
        save(unit);
      }
    }
  }
}

void Turn::keep(Unit& unit, const Reason& reason) {
  warn(label(unit) + "Keeping the unit, since it cannot be handed back: " + to_string(reason));
  unit.stage = to_stage(unit.phase(), std::nullopt, std::nullopt);
  unit.stranded_since.reset();
  save(unit);
}

void Turn::deliver(Unit& unit, Delivery delivery) {
  const bool departs = delivery == Delivery::kHandedBack || delivery == Delivery::kDumped;
  unit.stage = Sending{delivery, departs ? unit.departure() : std::nullopt};
  unit.suspected.reset();
  unit.backoff = {};
  save(unit);
  info(label(unit) + "Sending unit results: " + summary(unit));
}

void Turn::close(Unit& unit, Outcome outcome, double credit) {
  const UnitId id = unit.terms.id;
  effects.changes.emplace_back(ClosedUnit{unit, outcome, credit, now.wall});
  info(label(unit) + "Cleaning up");
  act(RemoveUnitFiles{
      id, outcome == Outcome::kFailed || outcome == Outcome::kRejected || outcome == Outcome::kDumped});
  if (unit.phase() == Phase::kSending) {
    ask_again(state, unit.terms.lab);
    count_outcome(state.slots.at(unit.slot), unit, outcome, now);
  }
  state.slots.at(unit.slot).units.erase(id);
  state.units.erase(id);

  PruneCores prune;
  for (const auto& [other_id, other] : state.units) {
    prune.keep.insert(other.terms.core.sha256);
  }
  for (const auto& [slot_id, slot] : state.slots) {
    prune.keep.insert(slot.last_core);
    for (const auto& [lab, account] : slot.accounts) {
      prune.keep.insert(account.last_core);
    }
  }
  act(std::move(prune));
}

std::string label(SlotId slot) {
  return fmt::format("FS{:02}:", slot);
}

std::string label(const UnitRecord& unit) {
  return fmt::format("WU{:02}:FS{:02}:", unit.queue_id, unit.slot);
}

std::string summary(const UnitRecord& unit) {
  const bool sending = unit.phase() == Phase::kSending;
  const char* error = !sending || unit.delivery() == Delivery::kFinished ? "NO_ERROR"
                      : unit.delivery() == Delivery::kFailed             ? "FAULTY"
                                                                         : "DUMPED";
  const Coordinates& at = unit.terms.coordinates;
  return fmt::format("id:{:02} state:{} error:{} project:{} run:{} clone:{} gen:{} core:0x{:02x} unit:0x{}",
                     unit.queue_id, sending ? "SEND" : "DOWNLOAD", error, at.project, at.run, at.clone,
                     at.gen, unit.terms.core.type,
                     to_hex(from_base64(unit.terms.id).value_or("").substr(0, 16)));
}

bool checkpoint_can_travel(const Unit& unit) {
  return unit.terms.extended && (!unit.core || unit.core->native);
}

int free_queue_id(const State& state) {
  std::set<int> taken;
  for (const auto& [id, unit] : state.units) {
    taken.insert(unit.queue_id);
  }
  int free = 0;
  while (taken.contains(free)) {
    ++free;
  }
  return free;
}

std::string test_key(const std::string& core, const std::string& fingerprint) {
  return core + " " + fingerprint;
}

const CoreRun* run_of(const State& state, const Unit& unit) {
  return unit.run() ? &state.runs.at(*unit.run()) : nullptr;
}

std::vector<const CoreRun*> runs_on(const State& state, const Slot& slot) {
  std::vector<const CoreRun*> runs;
  for (const UnitId& id : slot.units) {
    if (const CoreRun* run = run_of(state, state.units.at(id))) {
      runs.push_back(run);
    }
  }
  return runs;
}

}  // namespace pleat::engine
