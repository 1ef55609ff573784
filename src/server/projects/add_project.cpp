#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <tuple>

#include "pleat/base/archive/compression.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/server/projects/projects.h"

#include "dispatch/matching.h"
#include "dry_run.h"
#include "formats/pdb.h"
#include "results/state_survey.h"

namespace pleat::server {
namespace {

/// Smaller files are not worth compressing.
constexpr std::uint64_t kCompressAbove = 256 << 10;
/// A state colder than this, in kelvin, has been minimised rather than equilibrated.
constexpr double kLeastTemperature = 1;
constexpr std::int64_t kMaxTrajectories = 10'000'000;

struct CheckedRun {
  unitfile::Inputs inputs;
  /// May be empty.
  fs::path pdb;
  std::int64_t atoms = 0;
  double temperature = 0;
  std::int64_t steps = 0;
  Precision precision = Precision::kSingle;
  unitfile::Review review;
};

/// Orders RUN2 before RUN10.
std::string natural_key(const fs::path& path) {
  constexpr std::size_t kWidth = 20;
  std::string key;
  std::string digits;
  for (const char letter : path.filename().string() + '/') {
    if (std::isdigit(static_cast<unsigned char>(letter)) != 0) {
      digits += letter;
    } else {
      key += (digits.empty() ? "" : fmt::format("{:0>{}}", digits, kWidth)) + letter;
      digits.clear();
    }
  }
  return key + path.filename().string();
}

std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with('.')) {
      entries.push_back(entry.path());
    }
  }
  std::ranges::sort(entries, {}, natural_key);
  return entries;
}

bool holds_an_input(const fs::path& folder) {
  std::error_code unreadable;
  return std::ranges::any_of(
      fs::directory_iterator(folder, unreadable), [](const fs::directory_entry& entry) {
        const std::string name(archive::without_compression_suffix(entry.path().filename().string()));
        return name == "core.xml" || name == "system.xml" || name == "integrator.xml" || name == "state.xml";
      });
}

std::vector<fs::path> run_folders(const fs::path& inputs, const Report& report) {
  std::vector<fs::path> folders =
      fs::is_directory(inputs) ? visible_entries(inputs) : std::vector<fs::path>();
  std::erase_if(folders, [](const fs::path& entry) { return !fs::is_directory(entry); });
  if (!folders.empty() && !holds_an_input(inputs)) {
    return folders;
  }
  std::erase_if(folders, [](const fs::path& folder) { return !holds_an_input(folder); });
  if (!folders.empty()) {
    report(fmt::format(
        "Warning: {} has XML files of its own, so it is the only run, and {}{} left out. For several runs, "
        "keep the XML files only in the runs' folders",
        inputs.string(), folders.front().string(),
        folders.size() == 1 ? " is" : fmt::format(" and {} more are", folders.size() - 1)));
  }
  return {inputs};
}

/// The first PDB file with all the system's atoms, else the first: it may hold just the trajectory's.
fs::path find_pdb(const std::vector<fs::path>& folders, std::int64_t atoms, const Report& report) {
  fs::path first;
  for (const fs::path& folder : folders) {
    for (const fs::path& file : visible_entries(folder)) {
      if (!archive::without_compression_suffix(to_lower(file.string())).ends_with(".pdb")) {
        continue;
      }
      if (count_pdb_atoms(unitfile::read_input(file, kMaxPdbBytes)) == atoms) {
        return file;
      }
      first = first.empty() ? file : first;
    }
  }
  if (!first.empty()) {
    report(fmt::format(
        "Warning: {} does not have the system's {} atoms, so it is exported only if it has exactly "
        "those of the trajectory",
        first.string(), atoms));
  }
  return first;
}

void check_selections(const unitfile::Settings& settings, const fs::path& file, std::int64_t atoms) {
  for (const unitfile::AtomSelection* selection : {&settings.xtc_atoms, &settings.trr_atoms}) {
    const int highest =
        std::max(selection->min_atom, selection->indices.empty() ? 0 : selection->indices.back());
    if (highest >= atoms) {
      throw Error("{} selects atom {}, but the system has {} atoms, counted from 0", file.string(), highest,
                  atoms);
    }
  }
}

/// Each generation counts its steps from 0.
void refuse_uneven_frames(const unitfile::Settings& settings, const fs::path& file) {
  for (const auto& [name, interval, record] :
       {std::tuple("xtcFreq", settings.xtc_interval, "frame"),
        std::tuple("trrFreq", settings.trr_interval, "frame"),
        std::tuple("globalVarFreq", settings.globals_interval, "row")}) {
    if (interval > 0 && settings.steps % interval != 0) {
      throw Error("{}: {} ({} steps) does not divide numSteps ({}), so {}. Change it, or make numSteps {}",
                  file.string(), name, interval, settings.steps,
                  interval > settings.steps
                      ? fmt::format("no {} would be recorded after a generation's start", record)
                      : fmt::format("{}s would be unevenly spaced where generations join", record),
                  (settings.steps / interval + 1) * interval);
    }
  }
}

/// In kelvin; 0 keeps the state's velocities.
double velocity_temperature(const unitfile::StartOptions& start, const unitfile::Review& review,
                            const Mechanics& system, const StateSurvey& state, const fs::path& state_file) {
  if (start.keep_velocities) {
    if (state.velocities == 0) {
      throw Error("{} has no velocities to keep. Leave out --keep-velocities", state_file.string());
    }
    return 0;
  }
  if (const std::optional<double> stated = start.temperature ? start.temperature : review.temperature) {
    return *stated;
  }
  if (!review.dynamics.has_inertia) {
    return 0;
  }
  const double freedom = std::max(1.0, system.freedom() - (system.holds_centre_still ? 3 : 0));
  const double own = kelvin_of(state.kinetic_energy, freedom);
  if (own < kLeastTemperature) {
    throw Error(
        "{} gives no temperature for the clones' velocities: {}, and the state is at rest. Give one with "
        "--temperature KELVIN",
        state_file.parent_path().string(),
        review.dynamics.temperatures.empty() ? "there is no thermostat or barostat"
                                             : "its thermostats differ");
  }
  return own;
}

CheckedRun check_run(const fs::path& folder, const NewProject& wanted, const Report& report) {
  const unitfile::Inputs inputs = unitfile::find_inputs(folder);
  const unitfile::Settings settings = unitfile::read_settings(inputs);
  unitfile::refuse_skipped_options(settings);
  refuse_uneven_frames(settings, inputs.core);
  const Precision precision = kPrecisionNames.parse(settings.precision);
  if (const Precision needed = wanted.project.needs.precision; precision < needed) {
    throw Error("{0} has the precision {1}, but the project is to need {2}. Add <precision v='{2}'/> to it",
                inputs.core.string(), settings.precision, kPrecisionNames.of(needed));
  }
  constexpr unitfile::Values kStrict = unitfile::Values::kWholeAndFinite;
  const Mechanics system = read_mechanics(inputs.system, kStrict);
  unitfile::read_xml(inputs.integrator, {.name = inputs.integrator, .kind = "Integrator", .values = kStrict},
                     [](const unitfile::XmlElement&) {});
  const StateSurvey state =
      survey_state(archive::Member::of_file(inputs.state, inputs.state), system, kStrict);
  const auto atoms = static_cast<std::int64_t>(system.masses.size());
  if (atoms == 0) {
    throw Error("{} has no atoms", inputs.system.string());
  }
  if (state.positions != atoms || (state.velocities != 0 && state.velocities != atoms)) {
    throw Error(
        "{} has {} positions and {} velocities, but {} has {} atoms. Save both from the same simulation",
        inputs.state.string(), state.positions, state.velocities, inputs.system.string(), atoms);
  }
  check_selections(settings, inputs.core, atoms);
  unitfile::Review review = unitfile::review_inputs(inputs, wanted.start.saved_values);
  for (const std::string& note : review.notes) {
    report(fmt::format("{}: {}", inputs.state.string(), note));
  }
  const double temperature = velocity_temperature(wanted.start, review, system, state, inputs.state);
  return {inputs,
          find_pdb({folder, wanted.inputs}, atoms, report),
          atoms,
          temperature,
          settings.steps,
          precision,
          std::move(review)};
}

void store_input(const fs::path& source, const fs::path& folder) {
  InputFile input(source);
  const bool compress = archive::compression_of(source.string()) == archive::Compression::kNone &&
                        input.size() > kCompressAbove;
  AtomicFile file(folder / (source.filename().string() + (compress ? ".gz" : "")));
  archive::Compressor output(file, compress ? archive::Compression::kGzip : archive::Compression::kNone);
  copy_stream(input, output);
  output.finish();
  file.commit();
}

/// Other cores read these files with OpenMM's own reader, so they are sent nothing but elements.
void store_object(const fs::path& source, std::string_view kind, const unitfile::Review& review,
                  const fs::path& folder) {
  const unitfile::Omissions omissions = kind == "State" ? review.omissions : unitfile::Omissions();
  if (omissions.empty() && !review.annotated.contains(source)) {
    store_input(source, folder);
    return;
  }
  AtomicFile file(folder / (to_lower(kind) + ".xml.gz"));
  archive::Compressor output(file, archive::Compression::kGzip);
  unitfile::copy_elements(source, kind, omissions, output);
  output.finish();
  file.commit();
}

void store_run(const CheckedRun& run, const fs::path& folder) {
  make_directories(folder);
  std::uint64_t size = 0;
  store_input(run.inputs.core, folder);
  store_object(run.inputs.system, "System", run.review, folder);
  store_object(run.inputs.integrator, "Integrator", run.review, folder);
  store_object(run.inputs.state, "State", run.review, folder);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    size += entry.file_size();
  }
  if (size > limits::kPayloadBytes - limits::kMiB) {
    throw Error("the files in {} are larger than the limit of {} for a unit",
                run.inputs.core.parent_path().string(), format_size(limits::kPayloadBytes));
  }
  if (!run.pdb.empty()) {
    write_file_atomically(folder / kTopologyFile, unitfile::read_input(run.pdb, kMaxPdbBytes));
  }
}

void require_free_id(Site& site, std::int64_t id) {
  if (site.database.project(id)) {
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

/// CPUs would run a double unit far too slowly. Mixed needs no such default: a card without it
/// refuses the unit, and the requirement would also shut out Intel's cards that have it.
void settle_precision(Requirements& needs, const std::vector<CheckedRun>& runs, bool given,
                      const Report& report) {
  const Precision used = std::ranges::max_element(runs, {}, &CheckedRun::precision)->precision;
  if (used == Precision::kDouble && !given && std::ranges::count(needs.platforms, "CPU") == 0) {
    needs.precision = used;
    report("Only NVIDIA and AMD cards will get this project, since core.xml asks for double precision");
  }
  warn_of_requirements(needs, used, report);
}

/// add_project()'s checks of the requirements, for those that have changed.
void check_new_requirements(Site& site, const Project& before, const Requirements& needs,
                            const Report& report) {
  const Requirements& old = before.needs;
  if (needs.precision == old.precision && needs.platforms == old.platforms &&
      needs.gpu_memory_mib == old.gpu_memory_mib) {
    return;
  }
  Precision used = Precision::kSingle;
  for (int run = 0; run < before.runs; ++run) {
    const Precision precision = kPrecisionNames.parse(site.run_facts(before.id, run)->settings.precision);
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

void add_project(Site& site, const NewProject& wanted, const Report& report) {
  Project project = wanted.project;
  project.salt = crypto::random_bytes(16);
  require_free_id(site, project.id);
  const std::vector<fs::path> folders = run_folders(wanted.inputs, report);
  project.runs = static_cast<int>(folders.size());
  require_few_enough(project);

  // The key is unique, so that a command that loses a race for the id removes only its own files.
  const std::string key = fmt::format("inputs/{}-{}", project.id, to_hex(crypto::random_bytes(4)));
  const Scratch scratch = site.store.scratch();
  std::vector<Run> runs;
  std::vector<CheckedRun> all;
  for (const fs::path& folder : folders) {
    const CheckedRun& checked = all.emplace_back(check_run(folder, wanted, report));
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
  settle_precision(project.needs, all, wanted.precision_given, report);
  try_runs(site, project, all, scratch / "inputs", wanted.trial, report);
  try {
    for (const Run& run : runs) {
      site.store.put(run.inputs_key, scratch / fmt::format("inputs/run{}", run.run));
    }
    site.database.transaction([&] {
      require_free_id(site, project.id);
      site.database.add_project(project, runs);
    });
  } catch (...) {
    // A commit whose answer was lost may have succeeded.
    if (site.database.project(project.id).value_or(Project()).salt != project.salt) {
      for (const Run& run : runs) {
        site.store.discard(run.inputs_key);
      }
    }
    throw;
  }
  report(fmt::format("Added project {}: {} units (runs: {}, clones: {}, generations: {})", project.id,
                     project.total_units(), runs.size(), project.clones, project.gens));
}

Project change_project(Site& site, std::int64_t id, const std::function<void(Project&)>& change,
                       const Report& report) {
  // Outside the transaction, since it may have to fetch every run's inputs.
  const Project seen = site.project(id);
  Project after = seen;
  change(after);
  check_new_requirements(site, seen, after.needs, report);
  site.database.transaction([&] {
    const Project before = site.database.project(id, Read::kForUpdate).value();
    after = before;
    change(after);
    if (before.state == ProjectState::kRetired &&
        (after.state != before.state || after.total_units() != before.total_units())) {
      throw Error("project {} is retired, which is final. Add its inputs again under another --id", id);
    }
    if (after.clones < before.clones || after.gens < before.gens) {
      throw Error("project {} has {} clones and {} generations, and cannot shrink. Give the new totals", id,
                  before.clones, before.gens);
    }
    if (after.deadline < after.timeout) {
      throw Error("the deadline ({} s) must not be shorter than the timeout ({} s)", after.deadline.count(),
                  after.timeout.count());
    }
    require_few_enough(after);
    site.database.update_project(before, after);
  });
  return after;
}

}  // namespace pleat::server
