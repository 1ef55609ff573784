#include "pleat/base/error.h"
#include "pleat/server/projects.h"

#include "pdb.h"
#include "result_check.h"
#include "xtc.h"

namespace pleat::server {
namespace {

/// Times need no change: each generation starts at the time at which the one before it ended.
void export_clone(const Site& site, const std::vector<Unit>& units, std::int64_t steps, const fs::path& path,
                  const Report& report) {
  AtomicFile output(path);
  std::optional<XtcFrame> first;
  XtcFrame last;
  std::int64_t frames = 0;
  for (const Unit& unit : units) {
    InputFile input(site.store.locate(unit.result_key) / unitfile::kXtcFile);
    while (const std::optional<XtcFrame> frame =
               copy_xtc_frame(input, output, unit.gen * steps, input.path().string())) {
      first = first.value_or(*frame);
      if (frame->atoms != first->atoms) {
        throw Error("{} has {} atoms, but the generations before it have {}", input.path().string(),
                    frame->atoms, first->atoms);
      }
      last = *frame;
      ++frames;
    }
  }
  output.commit();
  report(fmt::format("{}: {} frames of {} atoms, {:g} to {:g} ps, generations 0 to {}", path.string(), frames,
                     last.atoms, first.value_or(last).time_ps, last.time_ps, units.back().gen));
}

void export_topology(const Site& site, const Run& run, const Unit& sample, const fs::path& path,
                     const Report& report) {
  const fs::path source = site.store.locate(run.inputs_key) / kTopologyFile;
  if (!fs::exists(source)) {
    report(fmt::format("Run {} has no topology, since its inputs had no PDB file", run.run));
    return;
  }
  const std::string pdb = read_file(source, kMaxPdbBytes);
  const std::vector<std::int64_t> chosen = read_xtc_atoms(site.store.locate(sample.result_key), run.atoms);
  const std::int64_t atoms = count_pdb_atoms(pdb);
  if (atoms != run.atoms && atoms != std::ssize(chosen)) {
    report(fmt::format(
        "Run {} has no topology, since its PDB file has {} atoms; the system has {} and the trajectory {}",
        run.run, atoms, run.atoms, chosen.size()));
    return;
  }
  write_file_atomically(path, atoms == std::ssize(chosen) ? pdb : select_pdb_atoms(pdb, chosen));
  report(fmt::format("{}: {} atoms", path.string(), chosen.size()));
}

/// Returns whether it wrote anything.
bool export_run(Site& site, const Project& project, const Run& run, const fs::path& folder,
                const Report& report) {
  const unitfile::Settings settings =
      unitfile::read_settings(unitfile::find_inputs(site.store.locate(run.inputs_key)));
  if (settings.xtc_interval == 0 || settings.xtc_interval > settings.steps) {
    report(fmt::format("Run {} records no frames: see xtcFreq in its core.xml", run.run));
    return false;
  }
  std::optional<Unit> sample;
  for (int clone = 0; clone < project.clones; ++clone) {
    const std::vector<Unit> units = site.database.done_units(project.id, run.run, clone);
    if (!units.empty()) {
      make_directories(folder);
      export_clone(site, units, settings.steps, folder / fmt::format("clone{}.xtc", clone), report);
      sample = units.front();
    }
  }
  if (sample) {
    export_topology(site, run, *sample, folder / kTopologyFile, report);
  }
  return sample.has_value();
}

}  // namespace

void export_project(Site& site, std::int64_t project_id, const fs::path& out, const Report& report) {
  const Project project = site.project(project_id);
  bool wrote = false;
  for (int run = 0, runs = site.database.run_count(project.id); run < runs; ++run) {
    wrote |= export_run(site, project, site.database.run(project.id, run), out / fmt::format("run{}", run),
                        report);
  }
  if (!wrote) {
    report(fmt::format("Project {} has no frames yet, so nothing was written", project.id));
  }
}

}  // namespace pleat::server
