// A generation's end is a whole state. A frame has only positions, a box, a time and perhaps velocities, so
// the rest comes from its run's first state. The values that a state saves for the system or the integrator
// are left behind if the new run brings its own.
#include "branch.h"

#include <algorithm>
#include <limits>

#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/state.h"

#include "dispatch/attempts.h"
#include "formats/frame_data.h"
#include "formats/topology.h"
#include "json_members.h"

namespace pleat::server {
namespace {

struct Fork {
  Parent parent;
  std::shared_ptr<const RunFacts> facts;
  /// Within the generation.
  std::int64_t step = 0;
};

/// By its number without reading the others, since a project may get thousands of branches at once.
Run find_parent_run(Database& database, std::int64_t project, const std::string& wanted,
                    const fs::path& file) {
  if (const std::optional<int> number = parse_number<int>(wanted)) {
    return database.runs.get(project, *number);
  }
  const std::vector<Run> named = database.runs.named(project, wanted);
  if (named.size() != 1) {
    throw NotFound("{}: project {} has {} runs named '{}'. Give the run's number", file.string(), project,
                   named.size(), printable(wanted, 80));
  }
  return named.front();
}

Fork read_fork(Site& site, const fs::path& file, std::int64_t own_project) {
  constexpr int kMost = std::numeric_limits<int>::max();
  JsonMembers members(unitfile::read_input(file, limits::kMessageBytes), file.string());
  members.whole("format", 1, 1);
  const std::int64_t project = members.whole("project").value_or(own_project);
  const std::string run_name = members.list("run");
  const std::optional<int> clone = members.whole("clone", 0, kMost);
  const std::optional<int> gen = members.whole("gen", 0, kMost);
  const std::optional<int> frame = members.whole("frame", 0, kMost);
  members.finish();
  if (run_name.empty() || !clone || gen.has_value() == frame.has_value()) {
    throw UsageError(
        R"({} must give "run", "clone" and either "gen" or "frame", as in {{"run": 0, "clone": 2, "frame": 17}})",
        file.string());
  }
  const Run run =
      find_parent_run(site.database, site.database.catalog.required_project(project).id, run_name, file);
  Fork fork{{project, run.run, *clone, gen.value_or(0), frame.value_or(-1)},
            site.runs.facts(project, run.run)};
  const unitfile::Settings& settings = fork.facts->settings;
  fork.step = settings.steps;
  if (frame) {
    const std::int64_t interval = settings.xtc_interval > 0 ? settings.xtc_interval : settings.trr_interval;
    const std::int64_t frames = interval > 0 ? settings.steps / interval : 0;
    if (frames == 0) {
      throw NotFound(R"({}: run {} records no frames. Give "gen", for a generation's end)", file.string(),
                     run.run);
    }
    fork.parent.gen = static_cast<int>(*frame / frames);
    fork.step = (*frame % frames + 1) * interval;
  }
  const Unit place{.project = project, .run = run.run, .clone = *clone, .gen = fork.parent.gen};
  fork.parent.result_key =
      site.database.units.find(project, run.run, *clone, place.gen).value_or(Unit()).result_key;
  if (fork.parent.result_key.empty()) {
    throw NotFound("{}: {}{} is not finished, or does not exist", file.string(), describe(place),
                   frame ? fmt::format(", which would have frame {},", *frame) : "");
  }
  return fork;
}

/// From the TRR file if that has it, since an XTC frame is rounded and has no velocities.
FrameData whole_frame(const PayloadStore& store, const Fork& fork, const fs::path& start_file) {
  const unitfile::Settings& settings = fork.facts->settings;
  for (const auto& [name, format, interval] :
       {std::tuple(unitfile::kTrrFile, &kTrrFormat, settings.trr_interval),
        std::tuple(unitfile::kXtcFile, &kXtcFormat, settings.xtc_interval)}) {
    if (interval == 0 || fork.step % interval != 0) {
      continue;
    }
    ContentReader input(store.fetch_file(fork.parent.result_key, name));
    FunctionSink nowhere([](std::string_view) {});
    for (std::int64_t step = interval; step < fork.step; step += interval) {
      format->copy_frame(input, nowhere, 0, name);
    }
    if (std::optional<FrameData> frame = read_frame(input, *format, 0, name);
        frame && frame->head.atoms == fork.facts->run.atoms) {
      return *std::move(frame);
    }
  }
  throw Error(
      R"({}: frame {} holds only some of the atoms, so no run can begin there. Give "gen": {} for the end )"
      "of its generation, or record frames of all atoms",
      start_file.string(), fork.parent.frame, fork.parent.gen);
}

void require_steady_parameters(const Fork& fork, const fs::path& start_file) {
  const std::set<std::string> assigned = unitfile::read_dynamics(fork.facts->inputs).assigned;
  if (assigned.empty()) {
    return;
  }
  for (const auto& [name, value] :
       unitfile::review_inputs(fork.facts->inputs, unitfile::SavedValues::kKeep).parameters) {
    if (assigned.contains(name)) {
      throw Error(
          R"({}: the integrator of run {} changes the parameter {}, and a frame does not save it. Give "gen", )"
          "for a generation's end",
          start_file.string(), fork.parent.run, printable(name, 80));
    }
  }
}

void write_frame_as_state(const FrameData& frame, const fs::path& first_state, unitfile::Omissions omissions,
                          Sink& output) {
  omissions.sections.insert({"PeriodicBoxVectors", "Positions", "Velocities", "Forces", "Energies"});
  unitfile::XmlWriter writer(output);
  Box box{};
  std::size_t edges = 0;
  unitfile::read_xml(
      first_state, {.name = first_state, .kind = "State"}, [&](const unitfile::XmlElement& element) {
        if (element.is_root()) {
          writer.open(0, "State");
          writer.attribute("type", "State");
          writer.attribute("version", "1");
          writer.attribute("time", fmt::format("{}", frame.head.time_ps));
        } else if (element.is_item_of("PeriodicBoxVectors")) {
          box.at(edges++ % 3) = {element.number("x"), element.number("y"), element.number("z")};
        } else if (!omissions.sections.contains(element.path[1])) {
          writer.copy(element);
        }
      });
  // A box that has not changed keeps its digits.
  box = coincide(box, frame.head.box) ? box : frame.head.box;
  writer.open(1, "PeriodicBoxVectors");
  for (std::size_t edge = 0; edge < box.size(); ++edge) {
    unitfile::write_vector(writer, std::string(1, static_cast<char>('A' + edge)), box[edge]);
  }
  for (const auto& [section, item, vectors] : {std::tuple("Positions", "Position", &frame.positions),
                                               std::tuple("Velocities", "Velocity", &frame.velocities)}) {
    if (!vectors->empty()) {
      writer.open(1, section);
    }
    for (const Vec3& vector : *vectors) {
      unitfile::write_vector(writer, item, vector);
    }
  }
  writer.finish();
}

/// To minimise the new run's first state would quench it.
fs::path inherited_settings(const RunFacts& facts, const fs::path& scratch) {
  if (!facts.settings.minimization.enabled) {
    return facts.inputs.core;
  }
  OutputFile(scratch / "core.xml")
      .write(unitfile::without_minimization(unitfile::read_input(facts.inputs.core, limits::kXmlBytes),
                                            "core.xml"));
  return scratch / "core.xml";
}

}  // namespace

Branch make_branch(Site& site, const fs::path& start_file, std::int64_t project,
                   const unitfile::StartOptions& start, const fs::path& scratch) {
  const fs::path folder = start_file.parent_path();
  if (!unitfile::find_input(folder, "state.xml").empty()) {
    throw Error("{} has both a state.xml and a start.json. Remove one of them", folder.string());
  }
  const Fork fork = read_fork(site, start_file, project);
  const RunFacts& facts = *fork.facts;
  site.runs.fetch_inputs(facts.run);
  const fs::path core = unitfile::find_input(folder, "core.xml");
  const fs::path system = unitfile::find_input(folder, "system.xml");
  const fs::path integrator = unitfile::find_input(folder, "integrator.xml");
  Branch branch{fork.parent,
                {core.empty() ? inherited_settings(facts, scratch) : core,
                 system.empty() ? facts.inputs.system : system,
                 integrator.empty() ? facts.inputs.integrator : integrator, scratch / "state.xml"},
                {},
                start,
                system.empty() && integrator.empty()};
  unitfile::Omissions omissions;
  if (!system.empty() && start.saved_values != unitfile::SavedValues::kKeep) {
    omissions.sections.insert({"Parameters", "Energies", unitfile::kCarryoverElement});
  }
  if (!integrator.empty() && start.saved_values != unitfile::SavedValues::kKeep) {
    omissions.sections.insert({"IntegratorParameters", unitfile::kCarryoverElement});
  }
  OutputFile state(branch.inputs.state);
  if (const Kept kept = site.database.storage.find(fork.parent.result_key).value_or(StoredPayload()).kept;
      kept == Kept::kNothing || (kept == Kept::kAllButState && fork.step == facts.settings.steps)) {
    throw Conflict(
        "{}: the {} of generation {} has been pruned. Choose a later generation, or give a state.xml",
        start_file.string(), kept == Kept::kNothing ? "result" : "final state", fork.parent.gen);
  }
  if (fork.step == facts.settings.steps) {
    unitfile::write_state_xml(site.store.fetch_final_state(fork.parent.result_key), omissions, state);
  } else {
    const FrameData frame = whole_frame(site.store, fork, start_file);
    if (!omissions.sections.contains("Parameters")) {
      require_steady_parameters(fork, start_file);
    }
    if (start.keep_velocities && frame.velocities.empty()) {
      throw Error("{}: frame {} has no velocities to keep. Leave out --keep-velocities", start_file.string(),
                  fork.parent.frame);
    }
    write_frame_as_state(frame, facts.inputs.state, omissions, state);
  }
  if (start.saved_values == unitfile::SavedValues::kRefuse) {
    branch.start.saved_values = unitfile::SavedValues::kKeep;
  }
  if (branch.is_continuation && !start.temperature && !start.keep_velocities && facts.run.temperature > 0) {
    branch.start.temperature = facts.run.temperature;
  }
  for (const TopologyFormat& format : kTopologyFormats) {
    const fs::path file = facts.inputs.core.parent_path() / format.file;
    branch.topology = fs::exists(file) ? file : branch.topology;
  }
  return branch;
}

}  // namespace pleat::server
