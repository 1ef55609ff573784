#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/server/cores/cores.h"
#include "pleat/server/projects/projects.h"

#include "dispatch/matching.h"
#include "dry_run.h"
#include "new_runs.h"
#include "steering.h"

namespace pleat::server {
namespace {

void require_free_id(Site& site, std::int64_t id) {
  if (site.database.catalog.project(id)) {
    throw Conflict("project {} already exists. Choose another --id", id);
  }
  // Results of the old one may still be out, and running servers remember its inputs.
  if (site.database.storage.was_removed(id)) {
    throw Conflict("project {} has been removed, and its number cannot be used again. Choose another --id",
                   id);
  }
}

/// `used` is the highest precision of the runs.
void warn_of_requirements(const Requirements& needs, Precision used, const Report& report) {
  const std::optional<std::string> no_cpus = platform_misfit(needs, "CPU");
  if (used == Precision::kDouble && !no_cpus) {
    report(
        "Warning: core.xml asks for double precision, but CPUs may get this project, and they have only "
        "OpenMM's slow Reference platform for it. --precision double keeps them out");
  }
  if (no_cpus && std::ranges::all_of(std::array{"CUDA", "HIP", "OpenCL"}, [&](const char* platform) {
        return platform_misfit(needs, platform).has_value();
      })) {
    report(fmt::format("Warning: no client can get this project: --platforms allows only CPUs, but it {}",
                       *no_cpus));
  }
}

/// A card without 64-bit numbers could only hand such a unit back, and CPUs would run a double one far too
/// slowly.
void settle_precision(Requirements& needs, const std::vector<NewRun>& runs, bool given,
                      const Report& report) {
  const Precision used = std::ranges::max_element(runs, {}, &NewRun::precision)->precision;
  if (used != Precision::kSingle && !given) {
    needs.precision = std::ranges::count(needs.platforms, "CPU") == 0 ? used : Precision::kMixed;
    report(fmt::format(
        "Only cards with 64-bit arithmetic{} will get this project, since core.xml asks for {} precision",
        platform_misfit(needs, "CPU") ? "" : ", and CPUs,", kPrecisionNames.of(used)));
  }
  warn_of_requirements(needs, used, report);
}

/// add_project()'s checks of the requirements, for those that have changed.
void check_new_requirements(RunCache& runs, const Project& before, const Requirements& needs,
                            const Report& report) {
  const Requirements& old = before.needs;
  if (needs.precision == old.precision && needs.platforms == old.platforms &&
      needs.gpu_memory_mib == old.gpu_memory_mib) {
    return;
  }
  Precision used = Precision::kSingle;
  for (int run = 0; run < before.runs; ++run) {
    const Precision precision = kPrecisionNames.parse(runs.facts(before.id, run)->settings.precision);
    if (needs.precision > old.precision && precision < needs.precision) {
      throw Error(
          "run {0}'s core.xml has the precision {1}, but the project is to need {2}. Add <precision "
          "v='{2}'/> "
          "to it, and add the inputs again under another --id",
          run, kPrecisionNames.of(precision), kPrecisionNames.of(needs.precision));
    }
    used = std::max(used, precision);
  }
  warn_of_requirements(needs, used, report);
}

/// The trial is of the stored files, which are the very ones that will be sent. Returns the seconds of the
/// slowest unit; nothing unless every run was timed.
std::optional<double> try_runs(Site& site, Project project, const std::vector<NewRun>& runs,
                               const DryRunOptions& options, const Report& report) {
  const auto is_tried = [&](const NewRun& run) { return run.needs_trial || options.use_suggestions; };
  if (std::ranges::any_of(runs, &NewRun::has_energies)) {
    project.needs.features = {coreapi::kEnergiesFeature};
    if (cores_with(project.needs.features, site.database.catalog.current()->cores).empty()) {
      report(
          "Warning: energyFreq needs a core of version 0.2.0 or later. Until one is published, no unit of "
          "this project goes out");
    }
  }
  const std::optional<DryRun> trial =
      std::ranges::any_of(runs, is_tried) ? DryRun::prepare(site, project, options, report) : std::nullopt;
  double slowest = 0;
  bool all_timed = trial.has_value();
  for (const NewRun& run : runs) {
    const std::string name = fmt::format("run {} ({})", run.record.run, run.folder.string());
    const double seconds = trial && is_tried(run)
                               ? trial->run({run.staged, name, run.steps, run.record.temperature}, report)
                               : 0;
    slowest = std::max(slowest, seconds);
    all_timed = all_timed && seconds > 0;
  }
  return all_timed ? std::optional(slowest) : std::nullopt;
}

void warn_of_timeout(const Project& project, std::optional<double> slowest, const Report& report) {
  if (slowest > static_cast<double>(project.timeout.count())) {
    report(fmt::format("Warning: this machine would not finish a unit within the timeout of {}",
                       format_duration(project.timeout)));
  }
}

void settle_terms(Project& project, std::optional<double> slowest, const DryRunOptions& options,
                  const Report& report) {
  if (!slowest) {
    if (options.use_suggestions) {
      throw Error(
          "--suggested needs a trial on a device that the project allows, and there was none. Run it on such "
          "a "
          "machine, or give --credit, --timeout and --deadline instead");
    }
    return;
  }
  const Suggestion terms = suggest_terms(std::chrono::duration<double>(*slowest));
  report(fmt::format("{} for volunteers as fast as this machine: --credit {} --timeout {} --deadline {}",
                     options.use_suggestions ? "Set" : "Suggested", terms.credit, terms.timeout.count(),
                     terms.deadline.count()));
  if (options.use_suggestions) {
    project.credit = terms.credit;
    project.timeout = terms.timeout;
    project.deadline = terms.deadline;
  } else {
    warn_of_timeout(project, slowest, report);
  }
}

void warn_of_reading(Site& site, std::int64_t id, const Report& report) {
  for (const std::string& warning :
       reading_warnings(site.database.catalog.current()->cores, site.database.catalog.required_project(id))) {
    report("Warning: " + warning);
  }
}

Run pattern_for(const Project& project, int priority) {
  return {.project = project.id,
          .run = project.runs,
          .clones = project.clones,
          .steering = {project.gens, priority}};
}

}  // namespace

Project add_project(Site& site, const ProjectSpec& spec, const Report& report) {
  const ProjectChange& terms = spec.terms;
  if (spec.trial.use_suggestions && (terms.credit || terms.timeout_s || terms.deadline_s)) {
    throw UsageError("--suggested sets --credit, --timeout and --deadline, so give none of them");
  }
  spec.start.check();
  Project project = new_project(spec.id, terms);
  require_free_id(site, project.id);
  project.runs = 0;
  NewRuns fresh(site, spec, pattern_for(project, spec.priority), report);
  settle_precision(project.needs, fresh.runs, terms.precision.has_value(), report);
  settle_terms(project, try_runs(site, project, fresh.runs, spec.trial, report), spec.trial, report);
  fresh.commit([&] {
    require_free_id(site, project.id);
    site.database.catalog.add_project(project);
    return project;
  });
  warn_of_reading(site, project.id, report);
  return site.database.catalog.required_project(project.id);
}

std::vector<Run> add_runs(Site& site, const ProjectSpec& spec, const Report& report) {
  spec.start.check();
  Database& database = site.database;
  const Project project = changed(database.catalog.required_project(spec.id),
                                  {.clones = spec.terms.clones, .gens = spec.terms.gens});
  require_open(project);
  ProjectSpec checked = spec;
  checked.terms.precision = project.needs.precision;
  NewRuns fresh(site, checked, pattern_for(project, spec.priority), report);
  if (std::ranges::any_of(fresh.runs,
                          [&](const NewRun& run) { return run.precision > project.needs.precision; })) {
    report(
        fmt::format("Warning: a run asks for more than the project's {} precision, so a device that lacks it "
                    "may get its units and hand them back",
                    kPrecisionNames.of(project.needs.precision)));
  }
  warn_of_timeout(project, try_runs(site, project, fresh.runs, spec.trial, report), report);
  fresh.commit([&] {
    Project latest = database.catalog.project(spec.id, Read::kForUpdate).value();
    require_open(latest);
    require_few_enough(count_trajectories(database.runs.of(spec.id)) +
                       std::ssize(fresh.runs) * project.clones);
    return latest;
  });
  warn_of_reading(site, spec.id, report);
  std::vector<Run> added;
  added.reserve(fresh.runs.size());
  for (NewRun& run : fresh.runs) {
    added.push_back(std::move(run.record));
  }
  return added;
}

Project change_project(Database& database, RunCache& runs, std::int64_t id, const ProjectChange& change,
                       const Report& report) {
  // Outside the transaction, since it may have to fetch every run's inputs.
  const Project seen = database.catalog.required_project(id);
  Project after = changed(seen, change);
  check_new_requirements(runs, seen, after.needs, report);
  database.transaction([&] {
    const Project before = database.catalog.project(id, Read::kForUpdate).value();
    after = changed(before, change);
    if (after.state != before.state || change.clones || change.gens) {
      require_open(before);
    }
    if (after.clones < before.clones || after.gens < before.gens) {
      throw Conflict("project {} has {} clones and {} generations, and cannot shrink. Give the new totals",
                     id, before.clones, before.gens);
    }
    database.catalog.update_project(before, after);
    if (change.clones || change.gens) {
      steer_locked(database, id, select_clones(database.runs.of(id), {}), Scope::kWholeRuns,
                   {.clones = change.clones ? std::optional(after.clones) : std::nullopt,
                    .gens = change.gens ? std::optional(after.gens) : std::nullopt});
    }
  });
  return database.catalog.required_project(id);
}

}  // namespace pleat::server
