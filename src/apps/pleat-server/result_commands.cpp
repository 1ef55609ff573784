// The commands that watch projects and take their results out.
#include <array>

#include "pleat/server/export/export.h"

#include "lab_call.h"

namespace pleat::server {
namespace {

void status(CommandLine& line) {
  LabCall call(line);
  call.members["format"] = "text";
  line.flag("--json", [&] { call.members["format"] = "json"; });
  call.project(Need::kOptional);
  call.list("--run");
  call.list("--clone");
  line.parse();
  if (call.project_id == 0 && call.members.size() > 1) {
    throw UsageError("--run and --clone need --project");
  }
  call.show(call.project_id == 0 ? "/status" : call.project_path("/runs"));
}

void failures(CommandLine& line) {
  LabCall call(line);
  call.members["format"] = "text";
  call.project();
  line.option("--last", [&](const std::string& text) {
    call.members["last"] = whole_number("--last", text, 1, 1'000'000);
  });
  line.parse();
  call.show(call.project_path("/failures"));
}

void declare_unit(CommandLine& line, UnitChoice& unit) {
  line.number("--run", unit.run, 0, kMostInt);
  line.number("--clone", unit.clone, 0, kMostInt);
  line.number("--gen", unit.gen, 0, kMostInt);
}

void logs(CommandLine& line) {
  LabCall call(line);
  UnitChoice unit;
  call.project();
  declare_unit(line, unit);
  line.parse();
  for (const auto& [member, number] :
       {std::pair("run", unit.run), {"clone", unit.clone}, {"gen", unit.gen}}) {
    if (number) {
      call.members[member] = *number;
    }
  }
  call.show(call.project_path("/logs"));
}

void export_trajectories(CommandLine& line) {
  LabCall call(line);
  fs::path out;
  bool whole = false;
  call.project();
  line.text("--out", out, Need::kRequired);
  call.list("--run");
  call.list("--clone");
  call.list("--atoms");
  line.flag("--whole", whole);
  line.parse();
  const std::unique_ptr<Lab> lab = call.open();
  export_project(*lab->results(call.project_id), {call.given("run"), call.given("clone")},
                 {call.given("atoms"), whole}, out, print_line);
}

void files(CommandLine& line) {
  LabCall call(line);
  UnitChoice unit;
  fs::path out;
  call.project();
  declare_unit(line, unit);
  line.text("--out", out, Need::kRequired);
  line.parse();
  const std::unique_ptr<Lab> lab = call.open();
  const std::unique_ptr<ResultSource> results = lab->results(call.project_id);
  copy_unit_files(*results, choose_unit(*results, unit), out);
  fmt::print("The unit's files are in {}\n", out.string());
}

constexpr std::array<Command, 5> kResultCommands{{
    {"status", "LAB [--project N [--run LIST] [--clone LIST]] [--json]",
     "Show each project's progress and latest failures, or one project's runs and clones", "", status},
    {"failures", "LAB --project N [--last COUNT]", "List a project's latest failures (100)", "", failures},
    {"logs", "LAB --project N [--run R --clone C --gen G]",
     "Print the logs of the latest failure, or of all of one unit's", "", logs},
    {"export", "LAB --project N --out DIR", "Write or bring up to date each clone's trajectory and tables",
     R"(
  --run LIST    Only these runs: numbers, ranges and names, as in 0-3,7,apo
  --clone LIST  Only these clones
  --atoms LIST  Only these of the system's atoms, counted from 0; or solute, for all but water
  --whole       Make molecules whole, keep a complex together and put it in the middle of the box
)",
     export_trajectories},
    {"files", "LAB --project N --run R --clone C --gen G --out DIR",
     "Copy out all of one finished unit's files", "", files},
}};

}  // namespace

std::span<const Command> result_commands() {
  return kResultCommands;
}

}  // namespace pleat::server
