#include <algorithm>
#include <array>
#include <cstdio>

#include "pleat/base/text.h"
#include "pleat/server/projects/projects.h"

#include "command_line.h"
#include "local_gpus.h"

namespace pleat::server {
namespace {

constexpr std::int64_t kDay = 86400;
constexpr std::int64_t kMostCount = 1'000'000;

std::int64_t required_number(Arguments& arguments, std::string_view name, std::int64_t least = 1) {
  if (const std::optional<std::int64_t> number = arguments.integer_option(name, least, kMostInt)) {
    return *number;
  }
  throw UsageError("{} is missing", name);
}

/// In OpenMM's spelling.
std::string platform_among(const std::vector<std::string>& platforms, std::string_view option,
                           std::string_view name) {
  for (const std::string& platform : platforms) {
    if (to_lower(platform) == to_lower(name)) {
      return platform;
    }
  }
  throw UsageError("{} takes {}, not '{}'", option, join(platforms, ", "), printable(name, 40));
}

/// Changes what the options name, and leaves the rest.
class ProjectOptions {
 public:
  ProjectOptions(Arguments& arguments, Project& project) : arguments_(arguments), project_(project) {}

  void take_size() {
    number("--clones", project_.clones, 1, kMostCount);
    number("--gens", project_.gens, 1, kMostCount);
  }

  void take_terms() {
    number("--timeout", project_.timeout, 1, 1000 * kDay);
    number("--deadline", project_.deadline, 1, 3650 * kDay);
    number("--credit", project_.credit, 0, kMostInt);
    number("--max-failures", project_.max_failures, 1, kMostCount);
    number("--weight", project_.weight, 1, kMostCount);
    text("--title", project_.title, 100);
    text("--description", project_.description, 1000);
    text("--cause", project_.cause, 40);
    project_.cause = to_lower(project_.cause);
    toggle("beta", project_.beta);
    toggle("share-gpu", project_.share_gpu);
    if (const std::optional<std::string> key = arguments_.option("--key")) {
      const auto value = parse_number<std::uint64_t>(*key);
      project_.key =
          value ? *value : throw UsageError("--key must be a whole number of up to 64 bits, or 0 for none");
    }
    take_requirements(project_.needs);
  }

 private:
  void take_requirements(Requirements& needs) {
    number("--min-memory", needs.memory_mib, 0, kMostInt);
    number("--min-gpu-memory", needs.gpu_memory_mib, 0, kMostInt);
    if (const std::optional<std::string> list = arguments_.option("--platforms")) {
      needs.platforms = split(*list, ", ");
      for (std::string& name : needs.platforms) {
        name = platform_among({"CUDA", "HIP", "OpenCL", "CPU"}, "--platforms", name);
      }
    }
    if (const std::optional<std::string> name = arguments_.option("--precision")) {
      const std::optional<Precision> found = kPrecisionNames.find(*name);
      needs.precision = found ? *found : throw UsageError("--precision must be single, mixed or double");
    }
  }

  template <typename Number>
  void number(std::string_view name, Number& member, std::int64_t least, std::int64_t most) {
    if (const std::optional<std::int64_t> value = arguments_.integer_option(name, least, most)) {
      member = static_cast<Number>(*value);
    }
  }

  void text(std::string_view name, std::string& member, std::size_t longest) {
    if (const std::optional<std::string> value = arguments_.option(name)) {
      if (value->size() > longest) {
        throw UsageError("{} is longer than the limit of {} bytes", name, longest);
      }
      member = printable(join(split(*value), " "), 4 * longest);
    }
  }

  void toggle(const std::string& name, bool& member) {
    member = arguments_.flag("--" + name) || member;
    member = !arguments_.flag("--no-" + name) && member;
  }

  Arguments& arguments_;
  Project& project_;
};

DryRunOptions trial_options(Arguments& arguments) {
  DryRunOptions trial{.find_gpus = local_gpus};
  trial.steps = arguments.integer_option("--trial-steps", 1, kMostInt).value_or(trial.steps);
  if (arguments.flag("--no-trial")) {
    trial.steps = 0;
  }
  if (const std::optional<std::string> name = arguments.option("--trial-platform")) {
    trial.platform = platform_among({"CUDA", "HIP", "OpenCL", "CPU", "Reference"}, "--trial-platform", *name);
  }
  trial.use_suggestions = arguments.flag("--suggested");
  return trial;
}

void add(Arguments& arguments) {
  using std::chrono::seconds;
  NewProject wanted{.project = {.id = required_number(arguments, "--id"), .credit = -1, .max_failures = 3},
                    .start = unitfile::StartOptions::take(arguments),
                    .precision_given = Arguments(arguments).option("--precision").has_value(),
                    .trial = trial_options(arguments)};
  Project& project = wanted.project;
  ProjectOptions options(arguments, project);
  options.take_size();
  options.take_terms();
  if (wanted.trial.use_suggestions &&
      (project.credit >= 0 || project.timeout + project.deadline > seconds(0))) {
    throw UsageError("--suggested sets --credit, --timeout and --deadline, so give none of them");
  }
  if (project.credit < 0) {
    project.credit = 1000;
  }
  if (project.timeout == seconds(0)) {
    project.timeout =
        project.deadline == seconds(0) ? seconds(kDay) : std::min(seconds(kDay), project.deadline);
  }
  if (project.deadline == seconds(0)) {
    project.deadline = 3 * std::max(seconds(kDay), project.timeout);
  }
  if (project.deadline < project.timeout) {
    throw UsageError("--deadline must not be shorter than --timeout");
  }
  const Place place(arguments);
  wanted.inputs = arguments.required_word("INPUTS");
  arguments.finish();
  Site site(place.folder, place.backends);
  add_project(site, wanted, print_line);
}

/// `take` reads the options into the project: once to check them, and again for each copy of the project.
void change(Arguments& arguments, const std::function<void(Arguments&, Project&)>& take) {
  const std::int64_t id = required_number(arguments, "--project");
  const Arguments given = arguments;
  Project unused;
  take(arguments, unused);
  Site site = open_site(arguments);
  const Project project = change_project(
      site, id,
      [&](Project& copy) {
        Arguments again = given;
        take(again, copy);
      },
      print_line);
  fmt::print("Project {} is {}: {} units (runs: {}, clones: {}, generations: {})\n", id,
             kProjectStateNames.of(project.state), project.total_units(), project.runs, project.clones,
             project.gens);
}

template <ProjectState State>
void set_state(Arguments& arguments) {
  change(arguments, [](Arguments&, Project& project) { project.state = State; });
}

void extend(Arguments& arguments) {
  if (Arguments look = arguments; !look.option("--clones") && !look.option("--gens")) {
    throw UsageError("give --clones, --gens or both, as the new totals");
  }
  change(arguments,
         [](Arguments& options, Project& project) { ProjectOptions(options, project).take_size(); });
}

void edit(Arguments& arguments) {
  Arguments look = arguments;
  if (look.option("--clones") || look.option("--gens")) {
    throw UsageError("edit-project does not change --clones or --gens. Use pleat-server extend");
  }
  Project unused;
  ProjectOptions(look, unused).take_terms();
  if (look.rest() == arguments.rest()) {
    // A misspelt option is the likelier mistake, and has its own message.
    required_number(look, "--project");
    const Place place(look);
    look.finish();
    throw UsageError("give an option to change, such as --title. pleat-server add-project --help lists them");
  }
  change(arguments,
         [](Arguments& options, Project& project) { ProjectOptions(options, project).take_terms(); });
}

void status(Arguments& arguments) {
  const bool json = arguments.flag("--json");
  Site site = open_site(arguments);
  fmt::print("{}", json ? status_json(site, wall_now()) : status_text(site, wall_now()));
}

void export_trajectories(Arguments& arguments) {
  const std::int64_t project = required_number(arguments, "--project");
  const fs::path out = arguments.required_option("--out");
  Site site = open_site(arguments);
  export_project(site, project, out, print_line);
}

void retry(Arguments& arguments) {
  const std::int64_t project = required_number(arguments, "--project");
  Site site = open_site(arguments);
  int revived = 0;
  site.database.transaction([&] { revived = site.database.revive_units(site.project(project).id); });
  fmt::print("Failed units put back: {}\n", revived);
}

/// Any that is left out is 0; nothing if all are.
std::optional<std::array<int, 3>> run_clone_gen(Arguments& arguments) {
  const auto run = arguments.integer_option("--run", 0, kMostInt);
  const auto clone = arguments.integer_option("--clone", 0, kMostInt);
  const auto gen = arguments.integer_option("--gen", 0, kMostInt);
  if (!run && !clone && !gen) {
    return std::nullopt;
  }
  return std::array{static_cast<int>(run.value_or(0)), static_cast<int>(clone.value_or(0)),
                    static_cast<int>(gen.value_or(0))};
}

void failures(Arguments& arguments) {
  const std::int64_t project = required_number(arguments, "--project");
  const auto limit = static_cast<int>(arguments.integer_option("--last", 1, kMostCount).value_or(100));
  Site site = open_site(arguments);
  const std::string text = failures_text(site, site.project(project).id, limit);
  fmt::print("{}", text.empty() ? "No unit has failed\n" : text);
}

void logs(Arguments& arguments) {
  const std::int64_t project = required_number(arguments, "--project");
  const std::optional<std::array<int, 3>> at = run_clone_gen(arguments);
  Site site = open_site(arguments);
  const std::vector<Failure> found =
      at ? site.database.failures_of_unit(unit_at(site, project, (*at)[0], (*at)[1], (*at)[2]).id)
         : site.database.failures(site.project(project).id, 1);
  if (found.empty()) {
    throw Error("{} has never failed", at ? "that unit" : fmt::format("project {}", project));
  }
  FunctionSink screen([](std::string_view text) { fmt::print("{}", text); });
  write_failure_logs(site, found, screen);
}

void files(Arguments& arguments) {
  const std::int64_t project = required_number(arguments, "--project");
  const auto [run, clone, gen] = run_clone_gen(arguments).value_or(std::array<int, 3>());
  const fs::path out = arguments.required_option("--out");
  Site site = open_site(arguments);
  copy_unit_files(site, unit_at(site, project, run, clone, gen), out);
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
