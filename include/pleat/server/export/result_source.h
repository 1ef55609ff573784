// Where an export reads a project from: a server's folder, or a server across the network.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pleat/server/storage/site.h"

namespace pleat::server {

struct CloneHistory {
  /// As many as it is to have; 0 if its run is withdrawn.
  int gens = 0;
  /// In order of generation.
  std::vector<Unit> done;
  /// The generation after those, unless the clone is finished.
  std::optional<Unit> pending;
  std::vector<Leg> legs;
  /// As result_name() gives them.
  std::set<std::string> invalidated;
};

/// What tells a result from any other of its clone.
inline std::string result_name(const std::string& key) {
  return fs::path(key).filename();
}

struct ResultFiles {
  std::vector<archive::Member> files;
  /// They have the hashes that they were stored with, so their frames were decoded when they came.
  bool were_checked = false;
};

class ResultSource {
 public:
  virtual ~ResultSource() = default;

  virtual std::int64_t project() = 0;
  /// Tells apart projects of one number, and survives a restore.
  virtual std::string identity() = 0;
  virtual bool has_results() = 0;
  virtual std::vector<Run> runs() = 0;
  /// Empty for a clone that does not exist.
  virtual CloneHistory history(int run, int clone) = 0;

  virtual unitfile::Settings settings(const Run& run) = 0;
  /// `name` is such as "system.xml" or "topology.pdb". The member's own name may add a compression's suffix.
  virtual std::optional<archive::Member> input(const Run& run, const std::string& name) = 0;

  // These are for a unit that is done.
  virtual bool has_files(const Unit& unit) = 0;
  /// For people.
  virtual std::string where(const Unit& unit) = 0;
  /// The export that held it when prune removed it, if that is known.
  virtual std::optional<std::string> pruned_for(const Unit& /*unit*/) { return std::nullopt; }
  virtual Content file(const Unit& unit, const std::string& name) = 0;
  /// Those of them that it has.
  virtual ResultFiles files(const Unit& unit, const std::vector<std::string>& names) = 0;
  /// With the final state as OpenMM's XML.
  virtual std::vector<archive::Member> all_files(const Unit& unit) = 0;
};

/// Throws NotFound.
std::unique_ptr<ResultSource> stored_results(Site& site, std::int64_t project);

/// One may be left out if there is no other.
struct UnitChoice {
  std::optional<std::int64_t> run;
  std::optional<std::int64_t> clone;
  std::optional<std::int64_t> gen;
};

/// Throws if the unit does not exist yet.
Unit choose_unit(ResultSource& source, const UnitChoice& choice);
/// Throws, naming the unit, unless it is done and its result is there.
void require_files(ResultSource& source, const Unit& unit);
/// The words for a result that is not there.
std::string missing_result(ResultSource& source, const Unit& unit);

}  // namespace pleat::server
