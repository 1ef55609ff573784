// A clone keeps its last two final states: the next generation begins from the last, and if that proves bad
// its unit is folded again from the one before. A result that waits for a spot check keeps its own and the
// one before it for the same reason, and so that an invalidation stops short of it, does one that a run began
// from.
//
// The database is told first, inside the transaction that sees what is needed, and the files follow.
#include "pleat/server/pruning/pruning.h"

#include "pleat/base/text.h"

#include "export_check.h"
#include "leftovers.h"
#include "measuring.h"

namespace pleat::server {
namespace {

constexpr std::size_t kLastStatesKept = 2;

struct CloneToPrune {
  int run = 0;
  int clone = 0;
  /// What each is to become, by key.
  std::map<std::string, Kept> changes;
};

struct PrunePlan {
  std::vector<CloneToPrune> clones;
  std::int64_t states = 0;
  /// An estimate, from one state of each run.
  std::uint64_t state_bytes = 0;
  std::int64_t results = 0;
  std::uint64_t result_bytes = 0;
  std::vector<std::string> leftovers;
  std::uint64_t leftover_bytes = 0;
};

class Pruner {
 public:
  Pruner(Site& site, const PruneOptions& options, const Report& report)
      : site_(site), database_(site.database), options_(options), report_(report) {}

  PrunePlan plan() {
    const std::unique_ptr<ResultSource> source = stored_results(site_, options_.project);
    const bool has_export = !options_.export_folder.empty();
    if (has_export) {
      require_plain_export(*source, options_.export_folder);
    }
    measure_project(database_, site_.store, options_.project, wall_now());
    PrunePlan plan;
    for (const Run& run : source->runs()) {
      state_size_.reset();
      for (int clone = 0; clone < run.clones; ++clone) {
        const CloneHistory history = source->history(run.run, clone);
        const std::size_t held = has_export ? generations_held(options_.export_folder, source->settings(run),
                                                               run.run, clone, history)
                                            : 0;
        plan_clone({run.run, clone}, history.done, held, plan);
      }
    }
    plan.leftovers = leftover_inputs_and_cores(site_, wall_now());
    std::ranges::move(leftover_results(site_, options_.project, wall_now()),
                      std::back_inserter(plan.leftovers));
    for (const std::string& key : plan.leftovers) {
      plan.leftover_bytes += site_.store.size(key);
    }
    return plan;
  }

  /// Returns the bytes that it has freed.
  std::uint64_t prune(const CloneToPrune& clone) {
    std::uint64_t freed = 0;
    for (StoredPayload payload : mark(clone)) {
      try {
        payload.kept == Kept::kNothing ? site_.store.discard(payload.key)
                                       : site_.store.remove_final_state(payload.key);
      } catch (const Error& error) {
        if (dynamic_cast<const Damaged*>(&error) == nullptr && site_.store.has(payload.key)) {
          throw;
        }
        report_(error.what());
        ++flaws;
        continue;
      }
      const std::uint64_t before = std::exchange(payload.bytes, site_.store.size(payload.key));
      freed += before - std::min(before, payload.bytes);
      payload.pending = payload.kept == Kept::kNothing && payload.bytes > 0;
      database_.storage.update(payload);
    }
    return freed;
  }

  std::int64_t flaws = 0;

 private:
  std::vector<std::size_t> unneeded_states(const std::vector<Unit>& done) const {
    const auto awaits_check = [&](std::size_t gen) {
      return database_.checks.find(done[gen].id).has_value();
    };
    std::vector<std::size_t> gens;
    for (std::size_t gen = 0; gen + kLastStatesKept < done.size(); ++gen) {
      const bool chosen = options_.keep_every > 0 && (gen + 1) % options_.keep_every == 0;
      if (!chosen && !awaits_check(gen) && !awaits_check(gen + 1) &&
          database_.runs.children_of(done[gen].result_key).empty()) {
        gens.push_back(gen);
      }
    }
    return gens;
  }

  void plan_clone(CloneToPrune clone, const std::vector<Unit>& done, std::size_t held, PrunePlan& plan) {
    for (const std::size_t gen : unneeded_states(done)) {
      const std::optional<StoredPayload> payload = database_.storage.find(done[gen].result_key);
      if (!payload) {
        continue;
      }
      const Kept wanted = gen < held ? Kept::kNothing : std::max(payload->kept, Kept::kAllButState);
      if (wanted == payload->kept && !payload->pending) {
        continue;
      }
      clone.changes[payload->key] = wanted;
      if (wanted == Kept::kNothing) {
        ++plan.results;
        plan.result_bytes += payload->bytes;
      } else {
        ++plan.states;
        plan.state_bytes += state_size(payload->key);
      }
    }
    if (!clone.changes.empty()) {
      plan.clones.push_back(std::move(clone));
    }
  }

  std::uint64_t state_size(const std::string& key) {
    try {
      if (!state_size_) {
        state_size_ = site_.store.fetch_final_state(key).content.size();
      }
      return *state_size_;
    } catch (const Error&) {
      return 0;
    }
  }

  /// The clone may have changed since it was planned.
  std::vector<StoredPayload> mark(const CloneToPrune& clone) {
    std::vector<StoredPayload> marked;
    database_.transaction([&] {
      database_.catalog.hold_project(options_.project);
      const std::vector<Unit> done = database_.units.done(options_.project, clone.run, clone.clone);
      for (const std::size_t gen : unneeded_states(done)) {
        if (const auto change = clone.changes.find(done[gen].result_key); change != clone.changes.end()) {
          StoredPayload& payload = marked.emplace_back(database_.storage.find(change->first).value());
          payload.kept = change->second;
          payload.pending = true;
          if (payload.kept == Kept::kNothing && !options_.export_folder.empty()) {
            payload.export_folder =
                printable(fs::absolute(options_.export_folder).lexically_normal().string());
          }
          database_.storage.update(payload);
        }
      }
    });
    return marked;
  }

  Site& site_;
  Database& database_;
  const PruneOptions& options_;
  const Report& report_;
  std::optional<std::uint64_t> state_size_;
};

void announce(const PrunePlan& plan, const PruneOptions& options, const Report& report) {
  report(fmt::format("From project {}, this will remove:", options.project));
  if (plan.states > 0) {
    report(fmt::format("  {} final states that no generation needs, of about {}", plan.states,
                       format_size(plan.state_bytes)));
  }
  if (plan.results > 0) {
    report(fmt::format(
        "  {} results of {}, with their logs and states. The export will be the only copy of their frames",
        plan.results, format_size(plan.result_bytes)));
  }
  if (!plan.leftovers.empty()) {
    report(fmt::format("  {} payloads of {} that no table names, which killed commands have left",
                       plan.leftovers.size(), format_size(plan.leftover_bytes)));
  }
  if (!plan.clones.empty()) {
    report(
        "No run can begin from a state that is gone, and invalidate then takes a clone back to one that is "
        "kept.");
  }
}

}  // namespace

void prune_project(Site& site, const PruneOptions& options, const Report& report, const Consent& consent) {
  Pruner pruner(site, options, report);
  const PrunePlan plan = pruner.plan();
  if (plan.clones.empty() && plan.leftovers.empty()) {
    site.store.sweep_scratch();
    report(fmt::format("Project {} has nothing to prune", options.project));
    return;
  }
  announce(plan, options, report);
  if (!consent()) {
    return;
  }
  const io::FileLock no_backup = site.store.lock_contents(io::FileLock::Kind::kExclusive);
  std::uint64_t freed = plan.leftover_bytes;
  for (const CloneToPrune& clone : plan.clones) {
    freed += pruner.prune(clone);
  }
  // The answer may have been long in coming, and a core's key is the same when it is published again.
  const std::set<std::string> named = site.database.storage.input_and_core_keys();
  const std::set<std::string> results = site.database.storage.result_keys(options.project);
  for (const std::string& key : plan.leftovers) {
    site.store.discard(named.contains(key) || results.contains(key) ? "" : key);
  }
  site.store.sweep_scratch();
  report(fmt::format("Freed {}", format_size(freed)));
  if (pruner.flaws > 0) {
    throw Error("all else was pruned, but the results named above are damaged or missing ({})", pruner.flaws);
  }
}

}  // namespace pleat::server
