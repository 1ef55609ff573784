#include "results.h"

#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/state.h"

#include "input/state_file.h"
#include "outputs.h"

namespace pleat::core {
namespace {

using unitfile::CoreStatus;
using unitfile::PackedFile;
using unitfile::ResultSummary;

ResultSummary summarize(const Unit& unit, CoreStatus status, const OpenMM::State& state,
                        const Provenance& provenance) {
  return {.status = status,
          .coordinates = unit.description.coordinates,
          .step = state.getStepCount(),
          .total_steps = unit.settings.steps,
          .atoms = std::ssize(state.getPositions()),
          .time_ps = state.getTime(),
          .platform = provenance.platform,
          .device = provenance.device,
          .precision = provenance.precision,
          .ns_per_day = provenance.ns_per_day,
          .kernels = provenance.kernels};
}

/// Those of the files that hold something.
std::vector<PackedFile> gather(const Session& session, const std::vector<std::string>& names,
                               const fs::path& packed_under = {}) {
  std::vector<PackedFile> files;
  for (const std::string& name : names) {
    if (const fs::path path = session.work_folder() / name; fs::exists(path) && fs::file_size(path) > 0) {
      files.push_back({(packed_under / name).string(), path});
    }
  }
  return files;
}

void pack(const Session& session, ResultSummary summary, std::vector<PackedFile> files) {
  summary.core_version = session.manifest.version;
  files.insert(files.begin(),
               {{coreapi::kLogFile, session.folder() / coreapi::kLogFile},
                {unitfile::kScienceLogFile, session.work_folder() / unitfile::kScienceLogFile}});
  for (const PackedFile& file : files) {
    session.log.say("Saving result file {}", file.name);
  }
  session.log.flush();
  AtomicFile result(session.folder() / coreapi::kResultFile);
  blaming_unit([&] { unitfile::write_result(result, summary, files); });
  result.commit();
}

}  // namespace

void pack_finished(const Session& session, const Unit& unit, const Checkpoint& last) {
  const Snapshot& snapshot = *last.snapshot;
  session.log.say("Average performance: {:.6g} ns/day", last.provenance.ns_per_day);
  const char* state_file =
      unit.description.binary_state ? unitfile::kBinaryFinalStateFile : unitfile::kFinalStateFile;
  write_state(session.work_folder() / state_file, snapshot, unit);
  session.client.count_activity();
  write_integrator(session.work_folder() / unitfile::kFinalIntegratorFile, snapshot, unit);
  std::vector<std::string> names = output_names(unit.settings);
  names.insert(names.end(), {unitfile::kXtcAtomsFile, unitfile::kFinalIntegratorFile, state_file});
  pack(session, summarize(unit, CoreStatus::kFinished, snapshot.state, last.provenance),
       gather(session, names));
}

void pack_hand_back(const Session& session, const Unit& unit, const Start& start) {
  session.log.say("Handing the unit back at step {}", start.step);
  const Snapshot& snapshot = start.checkpoint ? *start.checkpoint->snapshot : start.saved;
  ResultSummary summary =
      summarize(unit, CoreStatus::kHandedBack, snapshot.state,
                start.checkpoint ? start.checkpoint->provenance : Provenance{.kernels = ""});
  summary.step = start.step;
  std::vector<PackedFile> files;
  if (start.step > 0) {
    const fs::path state_file = session.work_folder() / "handedBackState.xml.bz2";
    write_state(state_file, snapshot, unit);
    files = gather(session, output_names(unit.settings), unitfile::kResumeFolder);
    files.push_back({unitfile::kResumeStateFile, state_file});
  }
  pack(session, summary, files);
}

void pack_failed(const Session& session, const Unit* unit, std::int64_t step, const std::string& reason) {
  session.log.say("The unit has failed: {}", reason);
  ResultSummary summary{.status = CoreStatus::kFailed, .step = step, .reason = reason};
  if (unit != nullptr) {
    summary.coordinates = unit->description.coordinates;
    summary.total_steps = unit->settings.steps;
  }
  pack(session, summary, {});
}

}  // namespace pleat::core
