// A slot asks the lab that is furthest behind its share, and a backup only when no other can be asked. Each
// lab has its own back-off and its own backlog, so trouble with one never keeps the slot from another.
#include "choice.h"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "pleat/base/text.h"

namespace pleat::engine {
namespace {

/// Units that wait for a lab's server, for each that a slot folds at once, beyond which it takes no more
/// there.
constexpr int kMaxBacklog = 3;
/// Failed tries after which the download of a unit, or of its core, no longer keeps its slot from other work
/// of the same lab.
constexpr int kStuckDownload = 6;

/// A single lab speaks for itself. The remedies of several are in their own status.
Reason all_of(const State& state, const std::vector<std::pair<LabId, Reason>>& reasons) {
  if (state.policy.labs.size() == 1) {
    return reasons.front().second;
  }
  std::vector<std::string> texts;
  texts.reserve(reasons.size());
  for (const auto& [lab, reason] : reasons) {
    texts.push_back(lab_prefix(state, lab) + reason.text);
  }
  return {join(texts, "; ")};
}

}  // namespace

const LabSpec* find_lab(const State& state, const LabId& id) {
  const auto found = std::ranges::find(state.policy.labs, id, &LabSpec::id);
  return found != state.policy.labs.end() ? &*found : nullptr;
}

bool has_other_lab(const State& state, const LabId& id) {
  return std::ranges::any_of(state.policy.labs, [&](const LabSpec& lab) { return lab.id != id; });
}

std::string lab_prefix(const State& state, const LabId& id) {
  const LabSpec* lab = find_lab(state, id);
  return lab != nullptr && has_other_lab(state, id) ? lab->name + ": " : "";
}

const LabAccount& account_of(const Slot& slot, const LabId& lab) {
  static const LabAccount blank;
  const auto found = slot.accounts.find(lab);
  return found != slot.accounts.end() ? found->second : blank;
}

bool is_stuck(const State& state, const Unit& unit) {
  if (const auto* transfer = std::get_if<Transfer>(&unit.job); transfer != nullptr && transfer->silent) {
    return true;
  }
  const bool lacks_files =
      unit.phase() == Phase::kDownloading || (unit.phase() == Phase::kReady && !unit.core);
  return lacks_files && unit.backoff.failures >= (has_other_lab(state, unit.terms.lab) ? 1 : kStuckDownload);
}

std::optional<Hindrance> hindrance_to_asking(const State& state, const Slot& slot, const LabSpec& lab,
                                             int concurrency, Now now) {
  const LabAccount& account = account_of(slot, lab.id);
  if (lab.leaving != config::Leaving::kNo) {
    return Hindrance{SlotState::kReady, {"the lab is being left"}};
  }
  if (lab.cannot_fetch) {
    return Hindrance{SlotState::kReady, *lab.cannot_fetch};
  }
  if (account.asked_at && slot.awaited != lab.id) {
    return Hindrance{SlotState::kReady, {"the lab is slow to answer"}};
  }
  int backlog = 0;
  for (const UnitId& id : slot.units) {
    const Unit& unit = state.units.at(id);
    if (unit.terms.lab != lab.id) {
      continue;
    }
    if (is_stuck(state, unit) && has_other_lab(state, lab.id) && unit.backoff.failures < kStuckDownload) {
      return Hindrance{SlotState::kReady,
                       unit.backoff.failures > 0 ? unit.backoff.reason : Reason{"a download has stalled"}};
    }
    backlog += unit.delivery() || unit.expired || is_stuck(state, unit) ? 1 : 0;
  }
  if (account.misses > 0 && backlog > 0) {
    return Hindrance{SlotState::kReady,
                     {"the last unit did not finish, so the verdict on this one comes first"}};
  }
  if (backlog >= kMaxBacklog * concurrency) {
    return Hindrance{SlotState::kReady,
                     {fmt::format("{} units are waiting for their server, so no more are fetched", backlog),
                      "Check the network; nothing is lost meanwhile"}};
  }
  if (account.fetch.waiting(now)) {
    return Hindrance{SlotState::kReady, account.fetch.reason, account.fetch.until};
  }
  return std::nullopt;
}

std::variant<LabId, Hindrance> choose_lab(const State& state, const Slot& slot, int concurrency, Now now) {
  if (state.policy.cannot_fetch) {
    return Hindrance{SlotState::kReady, *state.policy.cannot_fetch};
  }
  const auto claim_of = [&](const LabSpec& lab) {
    return std::tuple(lab.share > 0, lab.share > 0 ? account_of(slot, lab.id).owed_s : 0, lab.share);
  };
  const LabSpec* best = nullptr;
  std::vector<std::pair<LabId, Reason>> reasons;
  std::optional<MonoTime> soonest;
  for (const LabSpec& lab : state.policy.labs) {
    if (std::optional<Hindrance> hindrance = hindrance_to_asking(state, slot, lab, concurrency, now)) {
      reasons.emplace_back(lab.id, std::move(hindrance->reason));
      soonest = hindrance->until && (!soonest || hindrance->until < soonest) ? hindrance->until : soonest;
    } else if (best == nullptr || claim_of(lab) > claim_of(*best)) {
      best = &lab;
    }
  }
  if (best != nullptr) {
    return best->id;
  }
  return Hindrance{SlotState::kReady, all_of(state, reasons), soonest};
}

std::optional<Reason> last_refusals(const State& state, const Slot& slot) {
  std::vector<std::pair<LabId, Reason>> reasons;
  for (const LabSpec& lab : state.policy.labs) {
    if (const Backoff& fetch = account_of(slot, lab.id).fetch; fetch.failures > 0) {
      reasons.emplace_back(lab.id, fetch.reason);
    }
  }
  return reasons.empty() ? std::nullopt : std::optional(all_of(state, reasons));
}

}  // namespace pleat::engine
