// A project's results, read from the server's own database and store.
#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/export/result_source.h"

#include "dispatch/attempts.h"
#include "formats/state_forms.h"

namespace pleat::server {
namespace {

class StoredResults : public ResultSource {
 public:
  StoredResults(Site& site, Project project)
      : database_(site.database), store_(site.store), cache_(site.runs), project_(std::move(project)) {}

  std::int64_t project() override { return project_.id; }

  /// Hashed, since the salt gives the units' seeds.
  std::string identity() override { return to_hex(crypto::sha256("export " + project_.salt).substr(0, 16)); }

  bool has_results() override {
    return database_.units.latest_done(project_.id, WallTime::max()).has_value();
  }

  std::vector<Run> runs() override { return database_.runs.of(project_.id); }

  CloneHistory history(int run, int clone) override {
    CloneHistory history;
    database_.transaction(
        [&] {
          history.done = database_.units.done(project_.id, run, clone);
          const auto next = static_cast<int>(history.done.size());
          history.pending = database_.units.find(project_.id, run, clone, next);
          if (next > 0 || history.pending) {
            history.gens = database_.runs.clone(project_.id, run, clone).steering.gens;
          }
          if (next > 0) {
            history.legs = database_.units.legs_in(fs::path(history.done.front().result_key).parent_path());
          }
          for (const Invalidation& invalidation : database_.invalidations.of(project_.id, run, clone)) {
            history.invalidated.insert(result_name(invalidation.key));
          }
        },
        Transaction::kSnapshot);
    return history;
  }

  unitfile::Settings settings(const Run& run) override {
    return cache_.facts(run.project, run.run)->settings;
  }

  std::optional<archive::Member> input(const Run& run, const std::string& name) override {
    const fs::path folder = store_.fetch_and_keep(run.inputs_key);
    store_.check_hashes(run.inputs_key, folder,
                        [&](std::string_view other) { return other.starts_with(name); });
    const fs::path file = unitfile::find_input(folder, name);
    return file.empty() ? std::nullopt : std::optional(archive::Member::of_file(file.filename(), file));
  }

  bool has_files(const Unit& unit) override { return store_.has(unit.result_key); }

  std::string where(const Unit& unit) override { return store_.where(unit.result_key); }

  std::optional<std::string> pruned_for(const Unit& unit) override {
    const StoredPayload payload = database_.storage.find(unit.result_key).value_or(StoredPayload());
    return payload.kept == Kept::kNothing ? std::optional(payload.export_folder) : std::nullopt;
  }

  Content file(const Unit& unit, const std::string& name) override {
    if (name == unitfile::kFinalStateFile && database_.storage.lacks_state(unit.result_key)) {
      throw Damaged("the final state of {} has been pruned", describe(unit));
    }
    return name == unitfile::kFinalStateFile
               ? final_state_as_xml(store_.fetch_final_state(unit.result_key), store_.cache()).content
               : store_.fetch_file(unit.result_key, name);
  }

  ResultFiles files(const Unit& unit, const std::vector<std::string>& names) override {
    const Fetched copy = store_.fetch(unit.result_key);
    ResultFiles found{.were_checked = store_.check_hashes(unit.result_key, copy.path)};
    for (const std::string& name : names) {
      if (fs::is_regular_file(copy.path / name)) {
        found.files.push_back(archive::Member::of_file(name, copy.path / name));
      }
    }
    return found;
  }

  std::vector<archive::Member> all_files(const Unit& unit) override {
    const Fetched copy = store_.fetch(unit.result_key);
    store_.require_whole(unit.result_key, copy.path);
    std::vector<archive::Member> files = files_in(copy.path);
    if (const fs::path binary = copy.path / unitfile::kBinaryFinalStateFile; fs::is_regular_file(binary)) {
      std::erase_if(files,
                    [](const archive::Member& file) { return file.path == unitfile::kFinalStateFile; });
      files.push_back(
          final_state_as_xml(archive::Member::of_file(binary.filename(), binary), store_.cache()));
    }
    std::ranges::sort(files, {}, &archive::Member::path);
    return files;
  }

 private:
  Database& database_;
  const PayloadStore& store_;
  RunCache& cache_;
  Project project_;
};

int chosen_number(const char* name, std::optional<std::int64_t> given, std::int64_t count,
                  std::int64_t project) {
  if (!given && count > 1) {
    throw UsageError("--{} is missing: project {} has them from 0 to {}", name, project, count - 1);
  }
  return static_cast<int>(given.value_or(0));
}

}  // namespace

std::unique_ptr<ResultSource> stored_results(Site& site, std::int64_t project) {
  return std::make_unique<StoredResults>(site, site.database.catalog.required_project(project));
}

Unit choose_unit(ResultSource& source, const UnitChoice& choice) {
  const std::vector<Run> runs = source.runs();
  Unit wanted{.project = source.project()};
  wanted.run = chosen_number("run", choice.run, std::ssize(runs), wanted.project);
  const int clones = wanted.run < std::ssize(runs) ? runs[wanted.run].clones : 0;
  wanted.clone = chosen_number("clone", choice.clone, clones, wanted.project);
  const CloneHistory history =
      wanted.clone < clones ? source.history(wanted.run, wanted.clone) : CloneHistory();
  wanted.gen = chosen_number("gen", choice.gen, history.gens, wanted.project);
  if (wanted.gen < std::ssize(history.done)) {
    return history.done[wanted.gen];
  }
  if (history.pending && history.pending->gen == wanted.gen) {
    return *history.pending;
  }
  throw NotFound("there is no {}, or not yet", describe(wanted));
}

void require_files(ResultSource& source, const Unit& unit) {
  if (unit.state != UnitState::kDone) {
    throw Conflict("{} is {}, so it has no files", describe(unit), kUnitStateNames.of(unit.state));
  }
  if (!source.has_files(unit)) {
    throw Damaged("{}", missing_result(source, unit));
  }
}

std::string missing_result(ResultSource& source, const Unit& unit) {
  if (const std::optional<std::string> folder = source.pruned_for(unit)) {
    return fmt::format(
        "the result of {} has been pruned, since {} held it. Export into that folder or a copy of it",
        describe(unit), *folder);
  }
  return fmt::format("the result of {} is missing. Put {} back from a backup", describe(unit),
                     source.where(unit));
}

}  // namespace pleat::server
