// The commands that add and change projects and their runs.
#include <array>
#include <cmath>

#include "pleat/base/text.h"

#include "lab_call.h"

namespace pleat::server {
namespace {

constexpr std::int64_t kMostCount = 1'000'000;

void declare_terms(CommandLine& line, LabCall& call) {
  for (const char* option : {"--timeout", "--deadline", "--credit", "--max-failures", "--weight",
                             "--spot-checks", "--min-memory", "--min-gpu-memory"}) {
    call.number(option);
  }
  for (const char* option : {"--title", "--description", "--cause", "--precision"}) {
    call.text(option);
  }
  call.flag("--beta");
  call.flag("--share-gpu");
  line.flag("--no-beta", [&] { call.members["beta"] = false; });
  line.flag("--no-share-gpu", [&] { call.members["share_gpu"] = false; });
  line.option("--platforms", [&](const std::string& list) { call.members["platforms"] = split(list, ", "); });
  line.option("--key", [&](const std::string& text) {
    const std::optional<std::uint64_t> key = parse_number<std::uint64_t>(text);
    if (!key) {
      throw UsageError("--key must be a whole number of up to 64 bits, or 0 for none");
    }
    call.members["key"] = *key;
  });
}

void declare_bounded(CommandLine& line, LabCall& call, const char* option, const char* member,
                     std::int64_t least, std::int64_t most, Need need = Need::kOptional) {
  line.option(
      option,
      [=, &call](const std::string& text) { call.members[member] = whole_number(option, text, least, most); },
      need);
}

void declare_size(CommandLine& line, LabCall& call) {
  declare_bounded(line, call, "--clones", "clones", 1, kMostCount);
  declare_bounded(line, call, "--gens", "gens", 1, kMostCount);
}

void declare_run_options(CommandLine& line, LabCall& call) {
  declare_size(line, call);
  declare_bounded(line, call, "--priority", "priority", -kMostCount, kMostCount);
  call.flag("--keep-velocities");
  call.text("--saved-values");
  line.option("--temperature", [&](const std::string& text) {
    const double kelvin = parse_number<double>(text).value_or(0);
    call.members["temperature"] = std::isfinite(kelvin) ? kelvin : 0;
  });
  declare_bounded(line, call, "--trial-steps", "trial_steps", 1, kMostInt);
  line.flag("--no-trial", [&] { call.members["trial_steps"] = 0; });
  call.text("--trial-platform");
}

void add(CommandLine& line) {
  LabCall call(line);
  fs::path inputs;
  declare_bounded(line, call, "--id", "id", 1, kMostInt, Need::kRequired);
  declare_run_options(line, call);
  declare_terms(line, call);
  call.flag("--suggested");
  line.word("INPUTS", inputs);
  line.parse();
  call.send("POST", "/projects", inputs);
}

void add_more_runs(CommandLine& line) {
  LabCall call(line);
  fs::path inputs;
  Json start = Json::object();
  call.project();
  declare_run_options(line, call);
  line.option("--from-run", [&](const std::string& run) { start["run"] = run; });
  for (const std::string member : {"project", "clone", "gen", "frame"}) {
    line.option("--from-" + member, [&start, member](const std::string& text) {
      start[member] = whole_number("--from-" + member, text, 0, kMostInt);
    });
  }
  line.word("INPUTS", inputs, Need::kOptional);
  line.parse();
  const bool has_start =
      start.contains("run") && start.contains("clone") && start.contains("gen") != start.contains("frame");
  if (inputs.empty() ? !has_start : !start.empty()) {
    throw UsageError(
        "give either INPUTS, or --from-run and --from-clone with one of --from-gen and --from-frame");
  }
  const std::unique_ptr<TemporaryDirectory> made =
      has_start ? std::make_unique<TemporaryDirectory>() : nullptr;
  if (made) {
    inputs = made->path() / "branch";
    fs::create_directory(inputs);
    OutputFile(inputs / "start.json").write(dump_json(start));
  }
  call.send("POST", call.project_path("/runs"), inputs);
}

void declare_selection(LabCall& call) {
  call.project();
  call.list("--run");
  call.list("--clone");
}

bool has_selection(const LabCall& call) {
  return call.members.contains("run") || call.members.contains("clone");
}

template <ProjectState State>
void set_state(CommandLine& line) {
  LabCall call(line);
  call.project();
  line.parse();
  call.members["state"] = kProjectStateNames.of(State);
  call.send("PATCH", call.project_path());
}

void stop(CommandLine& line) {
  LabCall call(line);
  declare_selection(call);
  line.parse();
  if (!has_selection(call)) {
    throw UsageError("give --run, --clone or both. For a whole project, use pleat-server pause");
  }
  call.members["stopped"] = true;
  call.send("PATCH", call.project_path("/runs"));
}

void resume(CommandLine& line) {
  LabCall call(line);
  declare_selection(call);
  line.parse();
  const bool of_runs = has_selection(call);
  call.members.update(of_runs ? Json{{"stopped", false}} : Json{{"state", "active"}});
  call.send("PATCH", call.project_path(of_runs ? "/runs" : ""));
}

void prioritise(CommandLine& line) {
  LabCall call(line);
  declare_selection(call);
  declare_bounded(line, call, "--priority", "priority", -kMostCount, kMostCount, Need::kRequired);
  line.parse();
  call.send("PATCH", call.project_path("/runs"));
}

void extend(CommandLine& line) {
  LabCall call(line);
  declare_selection(call);
  declare_size(line, call);
  line.parse();
  if (!call.members.contains("clones") && !call.members.contains("gens")) {
    throw UsageError("give --clones, --gens or both, as the new totals");
  }
  call.send("PATCH", call.project_path(has_selection(call) ? "/runs" : ""));
}

void edit(CommandLine& line) {
  LabCall call(line);
  call.project();
  declare_terms(line, call);
  for (const char* name : {"--clones", "--gens"}) {
    line.option(name, [](const std::string&) {
      throw UsageError("edit-project does not change --clones or --gens. Use pleat-server extend");
    });
  }
  line.parse();
  if (call.members.empty()) {
    throw UsageError("give an option to change, such as --title. pleat-server add-project --help lists them");
  }
  call.send("PATCH", call.project_path());
}

void retry(CommandLine& line) {
  LabCall call(line);
  call.project();
  line.parse();
  call.send("POST", call.project_path("/retry"));
}

constexpr const char* kSelectionHelp = R"(
  --run LIST    Numbers, ranges and names, as in 0-3,7,apo (all runs)
  --clone LIST  Numbers and ranges (all clones of those runs)
)";

constexpr std::array<Command, 10> kCommands{{
    {"add-project", "LAB INPUTS --id N [--clones C] [--gens G]",
     "Check and try a simulation, and queue its units", R"(
  INPUTS                 A folder with core.xml, system.xml, integrator.xml and state.xml (plain, .bz2 or .gz)
                         and perhaps a PDB or CIF file and a metadata.json; or a folder with one such folder
                         for each run
  --id N                 The project's number
  --clones C             Independent trajectories of each run (1)
  --gens G               Units in each trajectory (1)
  --priority P           As for prioritise (0)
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
  --spot-checks PERCENT  Of an established host's results, those that another host checks; 0 for no checks (5)
  --platforms 'NAME ...' Fold only on these of CUDA, HIP, OpenCL and CPU (any)
  --precision NAME       Only for devices that have mixed or double precision (double if core.xml is, else single)
  --min-memory MIB       Only for machines with this much memory
  --min-gpu-memory MIB   Only for cards with this much memory, and not for CPUs
  --beta                 Only for beta clients
  --key NUMBER           Only for clients with this project-key
  --share-gpu            Let a client run several of these units on one GPU
)",
     add},
    {"add-runs", "LAB [INPUTS] --project N", "Add runs to a project, from files or from places in other runs",
     R"(
  INPUTS            As for add-project. In the place of state.xml, a run's folder may have a start.json such as
                    {"run": 0, "clone": 2, "frame": 17}. The files that it lacks are then that run's
Or, for one run and with no INPUTS:
  --from-run R      The number or the name of the run to begin in
  --from-clone C    Its clone
  --from-frame F    The frame, counted from 0 as in the exported trajectory
  --from-gen G      Instead of a frame: the end of this generation
  --from-project P  That run's project (this one)
--clones and --gens are the project's unless they are given. These are as for add-project: --priority,
--temperature, --keep-velocities, --saved-values, --trial-steps, --trial-platform and --no-trial.
)",
     add_more_runs},
    {"edit-project", "LAB --project N OPTION ...", "Change a project's words, terms or requirements", R"(
It takes the last group of add-project's options, and --no-beta and --no-share-gpu. Units that are out keep their terms.
)",
     edit},
    {"pause", "LAB --project N", "Give out none of a project's units; results are still taken", "",
     set_state<ProjectState::kPaused>},
    {"stop", "LAB --project N [--run LIST] [--clone LIST]", "Give out no more units of some runs or clones",
     kSelectionHelp, stop},
    {"resume", "LAB --project N [--run LIST] [--clone LIST]",
     "Undo pause or, for the listed runs or clones, stop", "", resume},
    {"prioritise", "LAB --project N --priority P [--run LIST] [--clone LIST]",
     "Set the priority of runs or clones; within a project, the highest go out first", kSelectionHelp,
     prioritise},
    {"extend", "LAB --project N [--clones C] [--gens G] [--run LIST] [--clone LIST]",
     "Raise the clones or generations of a project, of runs or of clones to new totals", kSelectionHelp,
     extend},
    {"retire", "LAB --project N", "End a project for good; its results are kept", "",
     set_state<ProjectState::kRetired>},
    {"retry", "LAB --project N", "Queue a project's failed units again, and forgive its failures", "", retry},
}};

}  // namespace

std::span<const Command> project_commands() {
  return kCommands;
}

}  // namespace pleat::server
