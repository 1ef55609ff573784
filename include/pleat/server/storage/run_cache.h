// What the server has read from the runs' inputs. Safe from any thread.
#pragma once

#include <cmath>
#include <map>
#include <memory>
#include <mutex>

#include "pleat/contracts/unitfile/inputs.h"
#include "pleat/contracts/unitfile/settings.h"
#include "pleat/server/database/queries.h"
#include "pleat/server/storage/payload_store.h"

namespace pleat::server {

struct RunPhysics;

/// What never changes about a run.
struct RunFacts {
  /// Its clones and their steering may have changed since.
  Run run;
  /// Where PayloadStore::fetch_and_keep() puts them.
  unitfile::Inputs inputs;
  unitfile::Settings settings;
  /// 0 if the integrator does not say.
  double step_ps = 0;

  /// The time that a unit simulates; 0 if the integrator does not say.
  std::uint64_t simulated_fs() const {
    return std::llround(std::abs(step_ps) * 1000 * static_cast<double>(settings.steps));
  }
  /// The cost of a unit, in atoms times steps.
  double work() const { return static_cast<double>(run.atoms) * static_cast<double>(settings.steps); }
};

class RunCache {
 public:
  RunCache(CatalogTables& catalog, RunTables& tables, const PayloadStore& store)
      : catalog_(catalog), tables_(tables), store_(store) {}

  std::shared_ptr<const RunFacts> facts(std::int64_t project, int run);
  std::shared_ptr<const RunPhysics> physics(const RunFacts& facts);
  /// Makes sure that the four inputs are on this machine, and are the ones that were stored.
  void fetch_inputs(const Run& run) const;

 private:
  CatalogTables& catalog_;
  RunTables& tables_;
  const PayloadStore& store_;
  std::mutex mutex_;
  std::map<std::pair<std::int64_t, int>, std::shared_ptr<const RunFacts>> runs_;
  /// These grow with the atoms, so they are limited in bytes, and are read one at a time.
  std::map<std::string, std::shared_ptr<const RunPhysics>> physics_;
  std::size_t physics_bytes_ = 0;
  std::mutex reading_physics_;
};

}  // namespace pleat::server
