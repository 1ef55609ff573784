#include <array>

#include "pleat/base/text.h"
#include "pleat/server/projects/projects.h"

#include "commands.h"
#include "local_gpus.h"

namespace pleat::server {
namespace {

/// The project's own limits are narrower.
void declare_number(CommandLine& line, const char* name, std::optional<std::int64_t>& member) {
  line.option(name, [=, &member](const std::string& text) {
    member = parse_number<std::int64_t>(text);
    if (!member) {
      throw UsageError("{} must be a whole number, not '{}'", name, printable(text, 40));
    }
  });
}

void declare_size(CommandLine& line, ProjectChange& change) {
  declare_number(line, "--clones", change.clones);
  declare_number(line, "--gens", change.gens);
}

void declare_terms(CommandLine& line, ProjectChange& change) {
  declare_number(line, "--timeout", change.timeout_s);
  declare_number(line, "--deadline", change.deadline_s);
  declare_number(line, "--credit", change.credit);
  declare_number(line, "--max-failures", change.max_failures);
  declare_number(line, "--weight", change.weight);
  declare_number(line, "--min-memory", change.memory_mib);
  declare_number(line, "--min-gpu-memory", change.gpu_memory_mib);
  line.text("--title", change.title);
  line.text("--description", change.description);
  line.text("--cause", change.cause);
  line.flag("--beta", [&] { change.beta = true; });
  line.flag("--no-beta", [&] { change.beta = false; });
  line.flag("--share-gpu", [&] { change.share_gpu = true; });
  line.flag("--no-share-gpu", [&] { change.share_gpu = false; });
  line.option("--platforms", [&](const std::string& list) { change.platforms = split(list, ", "); });
  line.option("--precision", [&](const std::string& name) {
    change.precision = kPrecisionNames.parse(one_of("--precision", name, {"single", "mixed", "double"}));
  });
  line.option("--key", [&](const std::string& text) {
    change.key = parse_number<std::uint64_t>(text);
    if (!change.key) {
      throw UsageError("--key must be a whole number of up to 64 bits, or 0 for none");
    }
  });
}

std::string size_of(const Project& project) {
  return fmt::format("{} units (runs: {}, clones: {}, generations: {})", project.total_units(), project.runs,
                     project.clones, project.gens);
}

void add(CommandLine& line) {
  ProjectSpec spec{.trial = {.find_gpus = local_gpus}};
  line.number("--id", spec.id, 1, kMostInt, Need::kRequired);
  spec.start.declare(line);
  declare_size(line, spec.terms);
  declare_terms(line, spec.terms);
  line.number("--trial-steps", spec.trial.steps, 1, kMostInt);
  line.flag("--no-trial", [&] { spec.trial.steps = 0; });
  line.flag("--suggested", spec.trial.use_suggestions);
  line.option("--trial-platform", [&](const std::string& name) {
    spec.trial.platform = one_of("--trial-platform", name, {"CUDA", "HIP", "OpenCL", "CPU", "Reference"});
  });
  Place place(line);
  line.word("INPUTS", spec.inputs);
  line.parse();
  Site site = place.open();
  const Project project = add_project(site, spec, print_line);
  fmt::print("Added project {}: {}\n", project.id, size_of(project));
}

/// Parses the line of a command about one project.
Site open_project(CommandLine& line, std::int64_t& project) {
  line.number("--project", project, 1, kMostInt, Need::kRequired);
  return open_site(line);
}

/// `change` is filled in as the line is parsed. `if_none` is the error for a line that changes nothing.
void apply(CommandLine& line, const ProjectChange& change, const char* if_none = "") {
  std::int64_t id = 0;
  Site site = open_project(line, id);
  if (change == ProjectChange()) {
    throw UsageError("{}", if_none);
  }
  const Project project = change_project(site.database, site.runs, id, change, print_line);
  fmt::print("Project {} is {}: {}\n", id, kProjectStateNames.of(project.state), size_of(project));
}

template <ProjectState State>
void set_state(CommandLine& line) {
  apply(line, {.state = State});
}

void extend(CommandLine& line) {
  ProjectChange change;
  declare_size(line, change);
  apply(line, change, "give --clones, --gens or both, as the new totals");
}

void edit(CommandLine& line) {
  ProjectChange change;
  declare_terms(line, change);
  for (const char* name : {"--clones", "--gens"}) {
    line.option(name, [](const std::string&) {
      throw UsageError("edit-project does not change --clones or --gens. Use pleat-server extend");
    });
  }
  apply(line, change,
        "give an option to change, such as --title. pleat-server add-project --help lists them");
}

void status(CommandLine& line) {
  bool json = false;
  line.flag("--json", json);
  Site site = open_site(line);
  fmt::print("{}", json ? status_json(site, wall_now()) : status_text(site, wall_now()));
}

void export_trajectories(CommandLine& line) {
  std::int64_t project = 0;
  fs::path out;
  line.text("--out", out, Need::kRequired);
  Site site = open_project(line, project);
  export_project(site, project, out, print_line);
}

void retry(CommandLine& line) {
  std::int64_t project = 0;
  Site site = open_project(line, project);
  int revived = 0;
  site.database.transaction(
      [&] { revived = site.database.units.revive(site.database.catalog.required_project(project).id); });
  fmt::print("Failed units put back: {}\n", revived);
}

/// One may be left out only if the project has no other.
struct UnitOptions {
  explicit UnitOptions(CommandLine& line) {
    line.number("--run", run, 0, kMostInt);
    line.number("--clone", clone, 0, kMostInt);
    line.number("--gen", gen, 0, kMostInt);
  }

  Unit in(Site& site, std::int64_t project) const {
    const Project whole = site.database.catalog.required_project(project);
    for (const auto& [name, given, count] :
         {std::tuple("run", run, whole.runs), {"clone", clone, whole.clones}, {"gen", gen, whole.gens}}) {
      if (!given && count > 1) {
        throw UsageError("--{} is missing: project {} has them from 0 to {}", name, project, count - 1);
      }
    }
    return unit_at(site, project, static_cast<int>(run.value_or(0)), static_cast<int>(clone.value_or(0)),
                   static_cast<int>(gen.value_or(0)));
  }

  std::optional<std::int64_t> run;
  std::optional<std::int64_t> clone;
  std::optional<std::int64_t> gen;
};

void failures(CommandLine& line) {
  std::int64_t project = 0;
  int limit = 100;
  line.number("--last", limit, 1, 1'000'000);
  Site site = open_project(line, project);
  const std::string text = failures_text(site, site.database.catalog.required_project(project).id, limit);
  fmt::print("{}", text.empty() ? "No unit has failed\n" : text);
}

void logs(CommandLine& line) {
  std::int64_t project = 0;
  UnitOptions unit(line);
  Site site = open_project(line, project);
  const bool at = unit.run || unit.clone || unit.gen;
  const std::vector<Failure> found =
      at ? site.database.hosts.failures_of_unit(unit.in(site, project).id)
         : site.database.hosts.failures(site.database.catalog.required_project(project).id, 1);
  if (found.empty()) {
    throw Error("{} has never failed", at ? "that unit" : fmt::format("project {}", project));
  }
  FunctionSink screen([](std::string_view text) { fmt::print("{}", text); });
  write_failure_logs(site, found, screen);
}

void files(CommandLine& line) {
  std::int64_t project = 0;
  UnitOptions unit(line);
  fs::path out;
  line.text("--out", out, Need::kRequired);
  Site site = open_project(line, project);
  copy_unit_files(site, unit.in(site, project), out);
  fmt::print("The unit's files are in {}\n", out.string());
}

constexpr std::array<Command, 12> kCommands{{
    {"add-project", "DIR INPUTS --id N [--clones C] [--gens G]",
     "Check and try a simulation, and queue its units", R"(
  INPUTS                 A folder with core.xml, system.xml, integrator.xml and state.xml (plain, .bz2 or .gz)
                         and perhaps a PDB file; or a folder with one such folder for each run
  --id N                 The project's number
  --clones C             Independent trajectories of each run (1)
  --gens G               Units in each trajectory (1)
  --temperature KELVIN   For each clone's first velocities (that of the integrator, the system or the state)
  --keep-velocities      Start every clone with the state's velocities instead
  --saved-values WORD    keep or drop the values in state.xml that differ from the other files' (refuse them)

  --trial-steps N        How long each run is tried with the published core (200)
  --trial-platform NAME  CUDA, HIP, OpenCL, CPU or Reference (the best that this machine has)
  --no-trial             Do not try the runs
  --suggested            Take the credit, timeout and deadline that the trial suggests

These can be changed later, with edit-project:
  --title TEXT           Shown to volunteers, as are --description TEXT and --cause WORD
  --weight N             Its share of the clients, against other projects (1)
  --timeout SECONDS      When a unit is given to another client (86400)
  --deadline SECONDS     When a result no longer counts (three timeouts, and at least 259200)
  --credit POINTS        The base credit of a unit (1000)
  --max-failures N       Different hosts that must fail a unit before it is given up (3)
  --platforms 'NAME ...' Fold only on these of CUDA, HIP, OpenCL and CPU (any)
  --precision NAME       Only for devices that have mixed or double precision (double if core.xml is, else single)
  --min-memory MIB       Only for machines with this much memory
  --min-gpu-memory MIB   Only for cards with this much memory, and not for CPUs
  --beta                 Only for beta clients
  --key NUMBER           Only for clients with this project-key
  --share-gpu            Let a client run several of these units on one GPU
)",
     add},
    {"edit-project", "DIR --project N OPTION ...", "Change a project's words, terms or requirements", R"(
It takes the last group of add-project's options, and --no-beta and --no-share-gpu. Units that are out keep their terms.
)",
     edit},
    {"pause", "DIR --project N", "Give out none of a project's units; results are still taken", "",
     set_state<ProjectState::kPaused>},
    {"resume", "DIR --project N", "Undo pause", "", set_state<ProjectState::kActive>},
    {"extend", "DIR --project N [--clones C] [--gens G]",
     "Raise a project's clones or generations to new totals", "", extend},
    {"retire", "DIR --project N", "End a project for good; its results are kept", "",
     set_state<ProjectState::kRetired>},
    {"status", "DIR [--json]", "Show each project's progress and latest failures", "", status},
    {"failures", "DIR --project N [--last COUNT]", "List a project's latest failures (100)", "", failures},
    {"logs", "DIR --project N [--run R --clone C --gen G]",
     "Print the logs of the latest failure, or of all of one unit's", "", logs},
    {"retry", "DIR --project N", "Queue a project's failed units again, and forgive its failures", "", retry},
    {"export", "DIR --project N --out DIR", "Write or bring up to date each clone's trajectory", "",
     export_trajectories},
    {"files", "DIR --project N --run R --clone C --gen G --out DIR",
     "Copy out all of one finished unit's files", "", files},
}};

}  // namespace

std::span<const Command> project_commands() {
  return kCommands;
}

}  // namespace pleat::server
