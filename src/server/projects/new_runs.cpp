#include "new_runs.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/contracts/unitfile/vocabulary.h"

#include "branch.h"
#include "dispatch/attempts.h"
#include "renaming.h"
#include "run_inputs.h"

namespace pleat::server {
namespace {

void require_standing(UnitTables& units, const Parent& parent) {
  const Unit place{.project = parent.project, .run = parent.run, .clone = parent.clone, .gen = parent.gen};
  if (units.find(place.project, place.run, place.clone, place.gen).value_or(Unit()).result_key !=
      parent.result_key) {
    throw Conflict("the result of {} has just been invalidated, so no run can begin there", describe(place));
  }
}

}  // namespace

void require_few_enough(std::int64_t trajectories) {
  constexpr std::int64_t kMost = 10'000'000;
  if (trajectories > kMost) {
    throw Error("{} clones in all are more than the limit of {} trajectories", trajectories, kMost);
  }
}

std::int64_t count_trajectories(const std::vector<Run>& runs) {
  std::int64_t count = 0;
  for (const Run& run : runs) {
    count += run.clones;
  }
  return count;
}

void require_open(const Project& project) {
  if (project.state == ProjectState::kRetired) {
    throw Conflict("project {} is retired, which is final. Add its inputs again under another --id",
                   project.id);
  }
}

NewRuns::NewRuns(Site& site, const ProjectSpec& spec, const Run& pattern, const Report& report)
    : site_(site), scratch_(site.store.scratch()), topologies_(spec.inputs) {
  std::vector<fs::path> folders = run_folders(spec.inputs, report);
  if (!spec.run_order.empty()) {
    std::ranges::sort(folders, {},
                      [&](const fs::path& folder) { return spec.run_order.at(folder.filename()); });
  }
  require_few_enough(std::ssize(folders) * pattern.clones);
  // The key is unique, so that a command that loses a race removes only its own files.
  const std::string key = fmt::format("inputs/{}-{}", pattern.project, to_hex(crypto::random_bytes(4)));
  Run record = pattern;
  for (const fs::path& folder : folders) {
    record.inputs_key = fmt::format("{}/run{}", key, record.run);
    const Run& staged = runs.emplace_back(stage(folder, spec, record, report)).record;
    report(fmt::format("Run {}: {}, {} atoms, {}", record.run++, folder.string(), staged.atoms,
                       staged.temperature > 0
                           ? fmt::format("velocities drawn at {:.1f} K", staged.temperature)
                           : "the state's own velocities"));
  }
}

NewRun NewRuns::stage(const fs::path& folder, const ProjectSpec& spec, Run record, const Report& report) {
  const fs::path start_file =
      fs::is_directory(folder) ? unitfile::find_input(folder, kStartFile) : fs::path();
  const TemporaryDirectory made(scratch_ / "");
  const Branch branch = start_file.empty()
                            ? Branch{.inputs = unitfile::find_inputs(folder), .start = spec.start}
                            : make_branch(site_, start_file, record.project, spec.start, made.path());
  // A branch's state is in a file that the researcher has never seen.
  const CheckedRun checked =
      renaming((made.path() / "state.xml").string(), "the state named in " + start_file.string(), report,
               [&](const Report& renamed) {
                 return check_run(branch.inputs, branch.start, spec.terms.precision, renamed);
               });
  record.atoms = checked.atoms;
  record.temperature = checked.temperature;
  record.name = printable(folder_name(folder));
  record.metadata = read_metadata(folder);
  record.parent = branch.parent;
  const fs::path staged = scratch_ / fmt::format("inputs/run{}", record.run);
  store_run(checked, staged);
  const fs::path topology = topologies_.find(folder, checked.atoms, report);
  if (!topology.empty() || !branch.topology.empty()) {
    store_topology(topology.empty() ? branch.topology : topology, staged);
  }
  return {std::move(record),
          folder,
          staged,
          checked.steps,
          checked.precision,
          checked.has_energies,
          !branch.is_continuation,
          unitfile::xml_terms(branch.inputs)};
}

void NewRuns::record(const Project& before) {
  Database& database = site_.database;
  Project after = before;
  std::set<std::string> terms(before.needs.xml.begin(), before.needs.xml.end());
  for (NewRun& run : runs) {
    if (run.record.parent.project != 0) {
      require_standing(database.units, run.record.parent);
    }
    run.record.run = after.runs++;
    database.runs.add(run.record);
    terms.insert(run.xml_terms.begin(), run.xml_terms.end());
    if (run.has_energies && std::ranges::count(after.needs.features, coreapi::kEnergiesFeature) == 0) {
      after.needs.features.emplace_back(coreapi::kEnergiesFeature);
    }
  }
  if (before.runs == 0 || !before.needs.xml.empty()) {
    after.needs.xml.assign(terms.begin(), terms.end());
  }
  const NewRun& largest = *std::ranges::max_element(runs, {}, &NewRun::work);
  if (before.runs == 0 || largest.work() > site_.runs.facts(before.id, before.largest_run)->work()) {
    after.largest_run = largest.record.run;
  }
  database.catalog.update_project(before, after);
  database.runs.queue(before.id, {before.runs, after.runs - 1});
  database.catalog.count_planned_units(before.id);
}

void NewRuns::commit(const std::function<Project()>& open_project) {
  Database& database = site_.database;
  try {
    for (const NewRun& run : runs) {
      site_.store.put(run.record.inputs_key, run.staged);
    }
    database.transaction([&] {
      // An invalidation must see a run that begins from a result, whichever project it is of.
      if (std::ranges::any_of(runs, [](const NewRun& run) { return run.record.parent.project != 0; })) {
        database.catalog.lock_projects();
      }
      record(open_project());
    });
  } catch (...) {
    // A commit whose answer was lost may have succeeded.
    const Run& first = runs.front().record;
    if (std::ranges::count(database.runs.named(first.project, first.name), first.inputs_key,
                           &Run::inputs_key) == 0) {
      for (const NewRun& run : runs) {
        site_.store.discard(run.record.inputs_key);
      }
    }
    throw;
  }
}

}  // namespace pleat::server
