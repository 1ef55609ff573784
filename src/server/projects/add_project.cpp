#include <algorithm>
#include <array>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/server/projects/projects.h"

#include "dispatch/matching.h"
#include "dry_run.h"
#include "run_inputs.h"

namespace pleat::server {
namespace {

constexpr std::int64_t kMaxTrajectories = 10'000'000;

void require_free_id(Site& site, std::int64_t id) {
  if (site.database.catalog.project(id)) {
    throw Error("project {} already exists. Choose another --id", id);
  }
}

void require_few_enough(const Project& project) {
  if (std::int64_t{project.runs} * project.clones > kMaxTrajectories) {
    throw Error("{} runs of {} clones are more than the limit of {} trajectories", project.runs,
                project.clones, kMaxTrajectories);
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
void settle_precision(Requirements& needs, const std::vector<CheckedRun>& runs, bool given,
                      const Report& report) {
  const Precision used = std::ranges::max_element(runs, {}, &CheckedRun::precision)->precision;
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

/// The trial is of the stored files, which are the very ones that will be sent.
void try_runs(Site& site, Project& project, const std::vector<CheckedRun>& runs, const fs::path& stored,
              const DryRunOptions& options, const Report& report) {
  std::optional<DryRun> trial = DryRun::prepare(site, project, options, report);
  double slowest = 0;
  bool all_timed = trial.has_value();
  for (std::size_t i = 0; trial && i < runs.size(); ++i) {
    const std::string name = fmt::format("run {} ({})", i, runs[i].inputs.core.parent_path().string());
    const double seconds =
        trial->run({stored / fmt::format("run{}", i), name, runs[i].steps, runs[i].temperature}, report);
    slowest = std::max(slowest, seconds);
    all_timed = all_timed && seconds > 0;
  }
  if (!all_timed) {
    if (options.use_suggestions) {
      throw Error(
          "--suggested needs a trial on a device that the project allows, and there was none. Run it on such "
          "a "
          "machine, or give --credit, --timeout and --deadline instead");
    }
    return;
  }
  const Suggestion terms = suggest_terms(std::chrono::duration<double>(slowest));
  report(fmt::format("{} for volunteers as fast as this machine: --credit {} --timeout {} --deadline {}",
                     options.use_suggestions ? "Set" : "Suggested", terms.credit, terms.timeout.count(),
                     terms.deadline.count()));
  if (options.use_suggestions) {
    project.credit = terms.credit;
    project.timeout = terms.timeout;
    project.deadline = terms.deadline;
  } else if (slowest > static_cast<double>(project.timeout.count())) {
    report(fmt::format("Warning: this machine would not finish a unit within the timeout of {}",
                       format_duration(project.timeout)));
  }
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
  const std::vector<fs::path> folders = run_folders(spec.inputs, report);
  project.runs = static_cast<int>(folders.size());
  require_few_enough(project);

  // The key is unique, so that a command that loses a race for the id removes only its own files.
  const std::string key = fmt::format("inputs/{}-{}", project.id, to_hex(crypto::random_bytes(4)));
  const Scratch scratch = site.store.scratch();
  std::vector<Run> runs;
  std::vector<CheckedRun> all;
  for (const fs::path& folder : folders) {
    const CheckedRun& checked = all.emplace_back(check_run(folder, spec, report));
    const int number = static_cast<int>(runs.size());
    store_run(checked, scratch / fmt::format("inputs/run{}", number));
    runs.push_back(
        {project.id, number, fmt::format("{}/run{}", key, number), checked.atoms, checked.temperature});
    report(fmt::format("Run {}: {}, {} atoms, {}", number, folder.string(), checked.atoms,
                       checked.temperature > 0
                           ? fmt::format("velocities drawn at {:.1f} K", checked.temperature)
                           : "the state's own velocities"));
  }
  project.largest_run = static_cast<int>(
      std::ranges::max_element(all, {}, [](const CheckedRun& run) { return run.atoms * run.steps; }) -
      all.begin());
  settle_precision(project.needs, all, terms.precision.has_value(), report);
  try_runs(site, project, all, scratch / "inputs", spec.trial, report);
  try {
    for (const Run& run : runs) {
      site.store.put(run.inputs_key, scratch / fmt::format("inputs/run{}", run.run));
    }
    site.database.transaction([&] {
      require_free_id(site, project.id);
      site.database.catalog.add_project(project, runs);
    });
  } catch (...) {
    // A commit whose answer was lost may have succeeded.
    if (site.database.catalog.project(project.id).value_or(Project()).salt != project.salt) {
      for (const Run& run : runs) {
        site.store.discard(run.inputs_key);
      }
    }
    throw;
  }
  return project;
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
    if (before.state == ProjectState::kRetired &&
        (after.state != before.state || after.total_units() != before.total_units())) {
      throw Error("project {} is retired, which is final. Add its inputs again under another --id", id);
    }
    if (after.clones < before.clones || after.gens < before.gens) {
      throw Error("project {} has {} clones and {} generations, and cannot shrink. Give the new totals", id,
                  before.clones, before.gens);
    }
    require_few_enough(after);
    database.catalog.update_project(before, after);
  });
  return after;
}

}  // namespace pleat::server
