// The calls that take inputs and results out.
#include <algorithm>

#include "pleat/base/archive/compression.h"
#include "pleat/base/command_line.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/result.h"

#include "dispatch/attempts.h"
#include "export/run_frames.h"
#include "formats/topology.h"
#include "operation.h"
#include "projects/record_json.h"

namespace pleat::server {
namespace {

constexpr const char* kBytesType = "application/octet-stream";

/// The run that a path names, and the project's results.
struct RunAccess {
  explicit RunAccess(const Invocation& invocation)
      : source(stored_results(invocation.site, invocation.id(0))),
        run(invocation.site.database.runs.get(invocation.id(0), invocation.id(1))) {}

  std::unique_ptr<ResultSource> source;
  Run run;
};

/// It is done. The query's `result`, if it has one, must still be its result.
Unit finished_unit(const Invocation& invocation) {
  const Unit place{.project = invocation.id(0),
                   .run = invocation.id(1),
                   .clone = invocation.id(2),
                   .gen = invocation.id(3)};
  const Unit unit =
      invocation.site.database.units.find(place.project, place.run, place.clone, place.gen).value_or(place);
  if (const std::string expected = invocation.text("result");
      !expected.empty() && expected != result_name(unit.result_key)) {
    throw Conflict("{} is not the result of {}. It may have been invalidated; list the clone's results again",
                   printable(expected, 80), describe(place));
  }
  if (unit.state != UnitState::kDone) {
    throw NotFound("{} is not finished, or does not exist", describe(place));
  }
  return unit;
}

Content result_file(ResultSource& source, const Unit& unit, const std::string& name) {
  require_files(source, unit);
  const fs::path path = fs::path(name).lexically_normal();
  try {
    if (!name.empty() && name == printable(name) && path == name && path.has_filename() &&
        path.is_relative() && *path.begin() != ".." && name != ".") {
      return source.file(unit, name);
    }
  } catch (const SystemError& error) {
    if (error.code() != ENOENT && error.code() != ENOTDIR && error.code() != EISDIR &&
        error.code() != ENAMETOOLONG) {
      throw;
    }
  }
  throw NotFound("the result of {} has no file '{}'", describe(unit), printable(name, 100));
}

FrameOptions frame_options(const Invocation& invocation) {
  const std::string whole = invocation.text("whole");
  return {invocation.text("atoms"), !whole.empty() && one_of("whole", whole, {"true", "false"}) == "true"};
}

/// XTC, unless the query asks for TRR or the run has nothing else.
Track chosen_track(const Invocation& invocation, const RunFrames& frames) {
  const std::string name = invocation.text("track");
  const bool trr = name.empty() ? !frames.has(Track::kXtc) : one_of("track", name, {"xtc", "trr"}) == "trr";
  if (!frames.has(trr ? Track::kTrr : Track::kXtc)) {
    throw NotFound("run {} records no such frames: see xtcFreq and trrFreq in its core.xml",
                   invocation.id(1));
  }
  return trr ? Track::kTrr : Track::kXtc;
}

Outcome get_input(const Invocation& invocation) {
  const RunAccess access(invocation);
  const std::string name =
      one_of("the input's name", invocation.ids[2],
             {"core.xml", "system.xml", "integrator.xml", "state.xml", kPdbTopology.file, kCifTopology.file});
  const std::optional<archive::Member> file = access.source->input(access.run, name);
  if (!file) {
    throw NotFound("run {} has no {}", access.run.run, name);
  }
  ContentReader stored(file->content);
  archive::Decompressor text(stored, archive::compression_of(file->path), file->path);
  ContentWriter plain(invocation.site.store.cache());
  copy_stream(text, plain);
  return Document{kBytesType, plain.finish()};
}

Outcome get_history(const Invocation& invocation) {
  const RunAccess access(invocation);
  if (invocation.id(2) >= access.run.clones) {
    throw NotFound("run {} of project {} has no clone {}", access.run.run, access.run.project,
                   invocation.id(2));
  }
  return history_json(access.source->history(access.run.run, invocation.id(2)));
}

Outcome get_generation(const Invocation& invocation) {
  const RunAccess access(invocation);
  const Unit unit = finished_unit(invocation);
  return Json{{"result", result_name(unit.result_key)}, {"stored", access.source->has_files(unit)}};
}

Outcome get_file_list(const Invocation& invocation) {
  const RunAccess access(invocation);
  const Unit unit = finished_unit(invocation);
  require_files(*access.source, unit);
  Json files = Json::array();
  for (const archive::Member& file : access.source->all_files(unit)) {
    files.push_back({{"name", file.path}, {"size", file.content.size()}});
  }
  return Json{{"files", std::move(files)}};
}

Outcome get_result_file(const Invocation& invocation) {
  const RunAccess access(invocation);
  return Document{kBytesType,
                  result_file(*access.source, finished_unit(invocation), invocation.text("name"))};
}

Outcome get_frames(const Invocation& invocation) {
  const RunAccess access(invocation);
  const Unit unit = finished_unit(invocation);
  RunFrames frames(*access.source, access.run, frame_options(invocation));
  const Track track = chosen_track(invocation, frames);
  const std::string name = track == Track::kXtc ? unitfile::kXtcFile : unitfile::kTrrFile;
  ContentWriter output(invocation.site.store.cache());
  frames.write(track, unit, {name, result_file(*access.source, unit, name)}, output);
  return Document{kBytesType, output.finish()};
}

Outcome get_topology(const Invocation& invocation) {
  const RunAccess access(invocation);
  const Unit unit = finished_unit(invocation);
  require_files(*access.source, unit);
  RunFrames frames(*access.source, access.run, frame_options(invocation));
  auto [name, text] = frames.topology(chosen_track(invocation, frames), unit);
  return Document{name == kPdbTopology.file ? "chemical/x-pdb" : "chemical/x-mmcif",
                  Content(std::move(text))};
}

constexpr std::array<Operation, 7> kResultOperations{{
    {"GET", "/projects/*/runs/*/inputs/*", "", get_input},
    {"GET", "/projects/*/runs/*/clones/*", "", get_history},
    {"GET", "/projects/*/runs/*/clones/*/gens/*", "result", get_generation},
    {"GET", "/projects/*/runs/*/clones/*/gens/*/files", "result", get_file_list},
    {"GET", "/projects/*/runs/*/clones/*/gens/*/file", "result name", get_result_file},
    {"GET", "/projects/*/runs/*/clones/*/gens/*/frames", "result atoms whole track", get_frames},
    {"GET", "/projects/*/runs/*/clones/*/gens/*/topology", "result atoms track", get_topology},
}};

}  // namespace

std::span<const Operation> result_operations() {
  return kResultOperations;
}

}  // namespace pleat::server
