// Shares are kept slot by slot. While a slot folds, each lab is owed its share of that time, and the lab that
// got the time pays for it. A lab that cannot be asked is owed only so much, so that one which returns after
// a month does not take the device for weeks.
#include "accounts.h"

#include <algorithm>

#include "choice.h"

namespace pleat::engine {
namespace {

constexpr double kMostOwedWhileAwayS = 3600;
constexpr Duration kAccountSavePeriod = 10min;
/// Long enough for a server to pack a large unit.
constexpr Duration kDownloadSilence = 30s;
/// A hand-back that fails is called off, and the unit is then finished instead.
constexpr int kMaxLeavingTries = 3;

bool earns_time(const Turn& turn, const Slot& slot, const LabSpec& lab) {
  const LabAccount& account = account_of(slot, lab.id);
  return account.owed_s < kMostOwedWhileAwayS || (account.fetch.failures == 0 && account.misses == 0 &&
                                                  !hindrance_to_asking(turn.state, slot, lab, 1, turn.now));
}

void charge_lab(Turn& turn, Slot& slot, const LabSpec& served, double seconds) {
  std::vector<const LabSpec*> earning;
  double shares = 0;
  for (const LabSpec& lab : turn.state.policy.labs) {
    if (lab.id == served.id || earns_time(turn, slot, lab)) {
      earning.push_back(&lab);
      shares += lab.share;
    }
  }
  for (const LabSpec* lab : earning) {
    open_account(slot, lab->id).owed_s += seconds * lab->share / shares;
  }
  open_account(slot, served.id).owed_s -= seconds;
}

void save_accounts(Turn& turn, Slot& slot) {
  slot.accounts_saved_at = turn.now.mono;
  for (const LabSpec& lab : turn.state.policy.labs) {
    turn.save(open_account(slot, lab.id));
  }
}

}  // namespace

LabAccount& open_account(Slot& slot, const LabId& lab) {
  return slot.accounts.try_emplace(lab, LabAccount{{slot.id, lab}}).first->second;
}

void charge_labs(Turn& turn, Slot& slot) {
  const State& state = turn.state;
  const std::chrono::duration<double> elapsed = turn.now.mono - std::exchange(slot.charged_at, turn.now.mono);
  if (state.policy.labs.size() < 2) {
    slot.folding_for.clear();
    return;
  }
  for (const LabId& id : slot.folding_for) {
    if (const LabSpec* lab = find_lab(state, id); lab != nullptr && lab->share > 0) {
      charge_lab(turn, slot, *lab, elapsed.count() / static_cast<double>(slot.folding_for.size()));
    }
  }
  const std::vector<LabId> before = std::exchange(slot.folding_for, {});
  for (const CoreRun* run : runs_on(state, slot)) {
    if (run->task == coreapi::Task::kFold && !run->held && run->uses_device()) {
      slot.folding_for.push_back(state.units.at(run->unit).terms.lab);
    }
  }
  if (!before.empty() &&
      (before != slot.folding_for || turn.now.mono >= slot.accounts_saved_at + kAccountSavePeriod)) {
    save_accounts(turn, slot);
  }
}

void adopt_labs(Turn& turn, const std::vector<LabSpec>& before) {
  State& state = turn.state;
  const auto terms_of = [](const LabSpec& lab) { return std::tie(lab.id, lab.share); };
  const bool new_shares =
      state.configured && !std::ranges::equal(before, state.policy.labs, {}, terms_of, terms_of);
  for (auto& [id, slot] : state.slots) {
    std::erase_if(slot.accounts, [&](const auto& entry) {
      const bool gone = find_lab(state, entry.first) == nullptr && !entry.second.asked_at;
      if (gone) {
        turn.effects.changes.emplace_back(AccountsClosed{entry.first});
      }
      return gone;
    });
    if (new_shares) {
      for (auto& [lab, account] : slot.accounts) {
        account.owed_s = 0;
      }
      save_accounts(turn, slot);
    }
  }
  // A removal that failed, as on a full disk, is tried again.
  state.labs_left.clear();
}

void watch_answer(Turn& turn, Slot& slot) {
  if (!slot.awaited || !has_other_lab(turn.state, *slot.awaited)) {
    return;
  }
  const MonoTime limit = account_of(slot, *slot.awaited).asked_at.value() + kLabPatience;
  turn.wake_by(limit);
  if (turn.now.mono >= limit) {
    turn.info(fmt::format("{}{}no answer yet, so another lab may be asked", label(slot.id),
                          lab_prefix(turn.state, *slot.awaited)));
    slot.awaited.reset();
  }
}

void watch_download(Turn& turn, Unit& unit) {
  auto* transfer = std::get_if<Transfer>(&unit.job);
  if (transfer == nullptr || unit.phase() == Phase::kSending || !has_other_lab(turn.state, unit.terms.lab)) {
    return;
  }
  const MonoTime limit = transfer->advanced.value_or(transfer->started) + kDownloadSilence;
  turn.wake_by(limit);
  transfer->silent = turn.now.mono >= limit;
}

void depart_if_lab_is_left(Turn& turn, Unit& unit) {
  const LabSpec* lab = find_lab(turn.state, unit.terms.lab);
  if (lab == nullptr || lab->leaving == config::Leaving::kNo || unit.delivery()) {
    return;
  }
  const bool is_spare = lab->leaving == config::Leaving::kHandBack || unit.untouched;
  if (unit.phase() == Phase::kOffered ||
      (is_spare && unit.phase() == Phase::kReady && checkpoint_can_travel(unit) &&
       unit.hand_back_tries++ < kMaxLeavingTries)) {
    unit.depart(Departure::kNotNeeded);
    unit.failure = "the lab was left";
    turn.save(unit);
  }
}

void remove_left_labs(Turn& turn) {
  State& state = turn.state;
  for (const LabSpec& lab : state.policy.labs) {
    const auto holds_unit = [&](const auto& entry) { return entry.second.terms.lab == lab.id; };
    const auto is_asking = [&](const auto& entry) {
      return account_of(entry.second, lab.id).asked_at.has_value();
    };
    if (lab.leaving != config::Leaving::kNo && std::ranges::none_of(state.units, holds_unit) &&
        std::ranges::none_of(state.slots, is_asking) && state.labs_left.insert(lab.id).second) {
      turn.act(RemoveLab{lab.id});
    }
  }
}

}  // namespace pleat::engine
