#include "pleat/server/storage/run_cache.h"

#include "pleat/contracts/coreapi/manifest.h"

#include "formats/topology.h"
#include "results/run_physics.h"

namespace pleat::server {
namespace {

constexpr std::size_t kRunsRemembered = 10'000;
constexpr std::size_t kPhysicsBytesRemembered = 64 << 20;

}  // namespace

std::shared_ptr<const RunFacts> RunCache::facts(std::int64_t project, int run) {
  std::unique_lock lock(mutex_);
  if (const auto known = runs_.find({project, run}); known != runs_.end()) {
    return known->second;
  }
  lock.unlock();
  const Run record = tables_.get(project, run);
  const fs::path copy = store_.fetch_and_keep(record.inputs_key);
  store_.check_hashes(record.inputs_key, copy, [](std::string_view name) {
    return name.starts_with("core.") || name.starts_with("integrator.");
  });
  const unitfile::Inputs inputs = unitfile::find_inputs(copy);
  unitfile::Settings settings = unitfile::read_settings(inputs);
  // Version 0.1.0 skipped the options that it did not know, and its projects go on as they began.
  if (settings.energies.interval > 0 &&
      std::ranges::count(catalog_.required_project(project).needs.features, coreapi::kEnergiesFeature) == 0) {
    settings.energies = {};
  }
  auto facts = std::make_shared<const RunFacts>(
      RunFacts{record, inputs, std::move(settings), step_ps_of(inputs.integrator)});
  lock.lock();
  if (runs_.size() >= kRunsRemembered) {
    runs_.clear();
  }
  return runs_[{project, run}] = std::move(facts);
}

std::shared_ptr<const RunPhysics> RunCache::physics(const RunFacts& facts) {
  const auto remembered = [&] {
    const std::lock_guard lock(mutex_);
    const auto known = physics_.find(facts.run.inputs_key);
    return known != physics_.end() ? known->second : nullptr;
  };
  if (std::shared_ptr<const RunPhysics> known = remembered()) {
    return known;
  }
  const std::lock_guard reading(reading_physics_);
  if (std::shared_ptr<const RunPhysics> known = remembered()) {
    return known;
  }
  fetch_inputs(facts.run);
  auto fresh = std::make_shared<const RunPhysics>(read_run_physics(facts.inputs, facts.run.temperature));
  const std::lock_guard lock(mutex_);
  if (physics_bytes_ + fresh->bytes() > kPhysicsBytesRemembered) {
    physics_.clear();
    physics_bytes_ = 0;
  }
  physics_bytes_ += fresh->bytes();
  return physics_[facts.run.inputs_key] = std::move(fresh);
}

void RunCache::fetch_inputs(const Run& run) const {
  store_.check_hashes(run.inputs_key, store_.fetch_and_keep(run.inputs_key),
                      [](std::string_view name) { return !is_topology_file(name); });
}

}  // namespace pleat::server
