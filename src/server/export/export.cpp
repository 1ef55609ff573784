// What is wrong with one clone does not hold up the others. It is told at the end, as an error.

#include "pleat/base/crypto/hash.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/projects/projects.h"

#include "clone_export.h"
#include "dispatch/attempts.h"
#include "export_folder.h"
#include "formats/pdb.h"
#include "results/output_check.h"

namespace pleat::server {
namespace {

constexpr std::size_t kMostFlawsTold = 50;

std::vector<std::int64_t> xtc_atoms_of(const PayloadStore& store, const Unit& unit, std::int64_t atoms) {
  const std::vector<bool> listed =
      read_xtc_atoms(store.fetch_file(unit.result_key, unitfile::kXtcAtomsFile), atoms);
  std::vector<std::int64_t> chosen;
  for (std::int64_t atom = 0; atom < atoms; ++atom) {
    if (listed[atom]) {
      chosen.push_back(atom);
    }
  }
  return chosen;
}

void export_topology(const PayloadStore& store, const Run& run, const std::vector<std::int64_t>& chosen,
                     const fs::path& path, const Report& report) {
  const fs::path inputs = store.fetch_and_keep(run.inputs_key);
  store.check_hashes(run.inputs_key, inputs, [](std::string_view name) { return name == kTopologyFile; });
  if (!fs::exists(inputs / kTopologyFile)) {
    report(fmt::format("Run {} has no topology, since its inputs had no PDB file", run.run));
    return;
  }
  const std::string pdb = read_file(inputs / kTopologyFile, kMaxPdbBytes);
  const std::int64_t atoms = count_pdb_atoms(pdb);
  if (atoms != run.atoms && atoms != std::ssize(chosen)) {
    report(fmt::format(
        "Run {} has no topology, since its PDB file has {} atoms; the system has {} and the trajectory {}",
        run.run, atoms, run.atoms, chosen.size()));
    return;
  }
  const std::string text = atoms == std::ssize(chosen) ? pdb : select_pdb_atoms(pdb, chosen);
  if (!fs::exists(path)) {
    write_file_atomically(path, text);
  } else if (crypto::sha256_file(path) != crypto::sha256(text)) {
    report(fmt::format("{} has been edited, and stays so. Move it away to get the inputs' again",
                       path.string()));
    return;
  }
  report(fmt::format("{}: {} atoms", path.string(), chosen.size()));
}

void export_run(Site& site, const Project& project, const RunFacts& facts, const fs::path& folder,
                const Report& report, const Report& flaw) {
  const int run = facts.run.run;
  std::optional<Unit> sample;
  for (int clone = 0; clone < project.clones; ++clone) {
    const std::vector<Unit> units = site.database.units.done(project.id, run, clone);
    if (units.empty()) {
      continue;
    }
    if (!sample && site.store.has(units.back().result_key)) {
      sample = units.back();
    }
    const Report counted = [&](const std::string& line) {
      report(
          fmt::format("[{}/{}] {}", run * project.clones + clone + 1, project.runs * project.clones, line));
    };
    export_clone(site.database.units, site.store, facts.settings, units,
                 folder / fmt::format("clone{}", clone), counted, flaw);
  }
  const unitfile::Settings& settings = facts.settings;
  const bool has_xtc = settings.xtc_interval > 0 && settings.xtc_interval <= settings.steps;
  if (!has_xtc) {
    report(fmt::format("Run {} records no XTC frames: see xtcFreq in its core.xml", run));
  } else if (sample) {
    export_topology(site.store, facts.run, xtc_atoms_of(site.store, *sample, facts.run.atoms),
                    folder / kTopologyFile, report);
  }
  if (!sample || settings.trr_interval == 0 || (has_xtc && settings.trr_atoms == settings.xtc_atoms)) {
    return;
  }
  if (settings.trr_atoms.solute) {
    report(fmt::format(
        "Run {} has no topology for its TRR frames, since the core lists the solute only for XTC", run));
  } else {
    export_topology(site.store, facts.run, settings.trr_atoms.among(facts.run.atoms),
                    folder / (has_xtc ? "topology-trr.pdb" : kTopologyFile), report);
  }
}

}  // namespace

void export_project(Site& site, std::int64_t project_id, const fs::path& out, const Report& report) {
  const Project project = site.database.catalog.required_project(project_id);
  if (fs::exists(out) && !fs::is_directory(out)) {
    throw Error("{} is a file. Give a folder with --out", out.string());
  }
  const bool any_done = site.database.units.count(project.id, wall_now()).done > 0;
  if (any_done) {
    make_directories(out);
  }
  const io::FileLock one_export_at_a_time = fs::exists(out) ? io::FileLock::on_folder(out) : io::FileLock();
  require_own_export(site.database.units, project, out);
  if (!any_done) {
    report(fmt::format("Project {} has no frames yet, so nothing was written", project.id));
    return;
  }
  label_export(project, out);
  std::vector<std::string> told;
  std::size_t flaws = 0;
  const Report flaw = [&](const std::string& line) {
    if (++flaws <= kMostFlawsTold) {
      told.push_back(line);
    }
  };
  for (int run = 0; run < project.runs; ++run) {
    try {
      export_run(site, project, *site.runs.facts(project.id, run), out / fmt::format("run{}", run), report,
                 flaw);
    } catch (const Damaged& damage) {
      flaw(damage.what());
    }
  }
  if (flaws > 0) {
    throw Error("the export is not whole:\n  {}{}", join(told, "\n  "),
                flaws > told.size() ? fmt::format("\n  and {} more", flaws - told.size()) : "");
  }
}

void copy_unit_files(Site& site, const Unit& unit, const fs::path& out) {
  if (unit.state != UnitState::kDone) {
    throw Error("{} is {}, so it has no files", describe(unit), kUnitStateNames.of(unit.state));
  }
  const Fetched result = fetch_stored_result(site.store, unit);
  site.store.require_whole(unit.result_key, result.path);
  for (const archive::Member& file : files_in(result.path)) {
    if (ContentReader bytes(file.content);
        fs::exists(out / file.path) && crypto::sha256_file(out / file.path) != crypto::sha256(bytes)) {
      throw Error("{} would be replaced. Nothing was changed. Choose another folder with --out",
                  (out / printable(file.path)).string());
    }
  }
  make_directories(out);
  fs::copy(result.path, out, fs::copy_options::recursive | fs::copy_options::skip_existing);
}

}  // namespace pleat::server
