// `auto` starts with one unit, measures, and adds another for as long as the last one raised the total by 5%
// and the processors, the memory and the deadlines allow. Each added unit slows every trajectory, so the one
// that ends the search stays only if it still brought something.
#include "concurrency.h"

#include <algorithm>

#include "pleat/client/engine/names.h"
#include "pleat/contracts/coreapi/device_memory.h"

namespace pleat::engine {
namespace {

using Seconds = std::chrono::duration<double>;
using Samples = std::map<ProjectId, ConcurrencySearch::Sample>;

constexpr int kMaxConcurrency = 16;
constexpr double kGainToGoOn = 1.05;
constexpr double kGainToKeep = 1.02;
/// Of stepping, for each unit.
constexpr Seconds kWindow = 8s;
constexpr Duration kCapLifetime = 1h;
constexpr Duration kLatenessLifetime = 6h;
constexpr const char* kLate = "with more, units would be late";
/// The part of the time until a unit's timeout that it may plan to use.
constexpr double kTimeMargin = 0.8;

/// A generous estimate of what a core takes. The rest of the host is for other programs.
constexpr double kMiB = 1 << 20;
constexpr double kHostBytes = 400 * kMiB;
constexpr double kHostBytesPerAtom = 10240;
constexpr double kHostShare = 0.5;

bool folds_on_cuda(const Slot& slot) {
  return !slot.opened || slot.opened->platform == "CUDA";
}

double seconds_in(const Samples& samples) {
  double seconds = 0;
  for (const auto& [project, sample] : samples) {
    seconds += sample.seconds;
  }
  return seconds;
}

/// The total speed over that with one unit fewer. A step of one project is not a step of another, so each is
/// compared with itself.
std::optional<double> gain_of(const ConcurrencySearch& search) {
  double slowdown = 0;
  double weight = 0;
  for (const auto& [project, now] : search.samples) {
    if (const auto before = search.with_one_fewer.find(project); before != search.with_one_fewer.end()) {
      slowdown += now.steps / (before->second.steps / before->second.seconds);
      weight += now.seconds;
    }
  }
  return weight > 0 ? std::optional(slowdown / weight * search.concurrency / (search.concurrency - 1))
                    : std::nullopt;
}

/// Whether the units, and fresh ones like them, would be back before their timeouts if they were that much
/// slower.
bool is_in_time(const Turn& turn, const Slot& slot, const Samples& samples, double slowdown) {
  return std::ranges::all_of(runs_on(turn.state, slot), [&](const CoreRun* run) {
    const UnitTerms& terms = turn.state.units.at(run->unit).terms;
    const auto sample = samples.find(terms.project());
    if (sample == samples.end() || run->progress.phase != coreapi::Phase::kStepping) {
      return true;
    }
    const Seconds step(sample->second.seconds / sample->second.steps * slowdown / kTimeMargin);
    const coreapi::Progress& at = run->progress;
    return step * (at.total_steps - at.step) <= terms.timeout - turn.now.wall &&
           step * at.total_steps <= terms.timeout - terms.assigned;
  });
}

std::optional<std::string> bar_to_another(const Turn& turn, const Slot& slot,
                                          const ConcurrencySearch& search) {
  const SharingSpec& room = slot.spec->sharing;
  double atoms = 0;
  for (const UnitId& id : slot.units) {
    atoms = std::max(atoms, static_cast<double>(turn.state.units.at(id).atoms));
  }
  const int one_more = search.concurrency + 1;
  // One more is held in readiness whenever a unit nears its end.
  const int cores = one_more + 1;
  if (one_more > std::min(room.cpus, kMaxConcurrency)) {
    return one_more > room.cpus ? "each needs a processor" : "that is the most";
  }
  if (!coreapi::fits_on_device(cores, static_cast<std::int64_t>(atoms), room.device_memory_bytes)) {
    return "the card has no memory for more";
  }
  if (cores * (kHostBytes + atoms * kHostBytesPerAtom) >
      kHostShare * static_cast<double>(room.host_memory_bytes)) {
    return "the machine has no memory for more";
  }
  if (!is_in_time(turn, slot, search.samples, static_cast<double>(one_more) / search.concurrency)) {
    return kLate;
  }
  return std::nullopt;
}

void settle(Turn& turn, const Slot& slot, ConcurrencySearch& search, int concurrency,
            const std::string& why) {
  search.concurrency = concurrency;
  search.settled = true;
  if (why == kLate) {
    search.stale_at = turn.now.mono + kLatenessLifetime;
  }
  turn.info(fmt::format("{}Folding {} at once: {}", label(slot.id),
                        concurrency == 1 ? "1 unit" : fmt::format("{} units", concurrency), why));
}

void judge(Turn& turn, const Slot& slot, ConcurrencySearch& search) {
  if (search.concurrency > 1 && !is_in_time(turn, slot, search.samples, kTimeMargin)) {
    settle(turn, slot, search, search.concurrency - 1, kLate);
    return;
  }
  if (search.settled) {
    return;
  }
  const std::optional<double> gain = gain_of(search);
  if (search.concurrency > 1 && !gain) {
    settle(turn, slot, search, search.concurrency, "the projects have changed, so speeds cannot be compared");
    return;
  }
  const std::string effect = fmt::format("unit {} changed the total speed by {:+.1f}%", search.concurrency,
                                         (gain.value_or(1) - 1) * 100);
  if (gain && *gain < kGainToGoOn) {
    settle(turn, slot, search, search.concurrency - (*gain < kGainToKeep ? 1 : 0), effect);
  } else if (const std::optional<std::string> bar = bar_to_another(turn, slot, search)) {
    settle(turn, slot, search, search.concurrency, *bar);
  } else {
    search.with_one_fewer = search.samples;
    search.concurrency += 1;
    turn.info(fmt::format("{}Trying {} units at once{}", label(slot.id), search.concurrency,
                          gain ? ": " + effect : ""));
  }
}

}  // namespace

Concurrency concurrency_for(const Slot& slot, const Unit& oldest) {
  if (!oldest.terms.shareable || (oldest.core && !oldest.core->native) || !folds_on_cuda(slot)) {
    return {};
  }
  const SharingSpec& spec = slot.spec->sharing;
  const int most = slot.sharing.cap ? slot.sharing.cap->concurrency : kMaxConcurrency;
  if (spec.units || spec.cpus < 2) {
    const int units = std::min(spec.units.value_or(1), most);
    return {units, units > 1};
  }
  const auto found = slot.sharing.searches.find(oldest.terms.project());
  const ConcurrencySearch* search = found != slot.sharing.searches.end() ? &found->second : nullptr;
  const int wanted = search != nullptr ? search->concurrency : 1;
  const bool searching = (search == nullptr || !search->settled) && wanted <= most && most > 1;
  const int units = std::min(wanted, most);
  return {units, units > 1 || searching};
}

int thread_percent(int units) {
  // Twice an equal share, since no unit keeps its part of the card busy all the time.
  return std::min(100, (200 + units / 2) / units);
}

void measure_concurrency(Turn& turn, Slot& slot, const Unit& oldest, const CoreRun& run, std::int64_t steps,
                         Duration time) {
  const std::optional<MonoTime> full_since = slot.sharing.full_since;
  if (slot.spec->sharing.units || run.thread_percent == 0 || run.disturbed || steps <= 0 || time <= 0s ||
      !full_since || turn.now.mono - time < *full_since) {
    return;
  }
  ConcurrencySearch& search = slot.sharing.searches[oldest.terms.project()];
  if (search.concurrency != concurrency_for(slot, oldest).units) {
    return;
  }
  ConcurrencySearch::Sample& sample = search.samples[turn.state.units.at(run.unit).terms.project()];
  sample.steps += static_cast<double>(steps);
  sample.seconds += Seconds(time).count();
  if (Seconds(seconds_in(search.samples)) >= search.concurrency * kWindow) {
    judge(turn, slot, search);
    search.samples.clear();
    slot.sharing.full_since.reset();
  }
}

void cap_concurrency(Turn& turn, Slot& slot, int units, const Reason& reason) {
  units = std::max(1, units);
  if (slot.sharing.cap && slot.sharing.cap->concurrency <= units) {
    return;
  }
  slot.sharing.cap = {units,
                      fmt::format("{}: {}",
                                  units == 1 ? "the GPU is not shared"
                                             : fmt::format("the GPU takes only {} units at once", units),
                                  reason.text),
                      reason.remedy, turn.now.mono + kCapLifetime};
  // Whoever left it at auto asked for nothing, and has nothing to mend.
  const bool asked_for = slot.spec && slot.spec->sharing.units;
  turn.act(Log{asked_for ? log::Level::kWarning : log::Level::kInfo,
               label(slot.id) + to_string(*why_fewer_units(slot))});
}

void lift_old_limits(Slot& slot, MonoTime now) {
  if (slot.sharing.cap && now >= slot.sharing.cap->until) {
    slot.sharing.cap.reset();
  }
  std::erase_if(slot.sharing.searches,
                [&](const auto& entry) { return now >= entry.second.stale_at.value_or(MonoTime::max()); });
}

std::optional<Reason> why_fewer_units(const Slot& slot) {
  if (slot.sharing.cap) {
    return Reason{slot.sharing.cap->text, slot.sharing.cap->remedy};
  }
  if (slot.spec && slot.spec->sharing.units > 1 && !folds_on_cuda(slot)) {
    return Reason{"the GPU is not shared, since that needs CUDA", "Set units-per-gpu to auto"};
  }
  return std::nullopt;
}

}  // namespace pleat::engine
