// A clone's files only ever grow. parts.csv is written last and says how long they were, so an export that
// was killed, or whose files were cut short, is mended by the next.
#include <algorithm>
#include <span>

#include <fcntl.h>
#include <sys/file.h>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"
#include "pleat/server/dispatch.h"
#include "pleat/server/projects.h"

#include "export_folder.h"
#include "pdb.h"
#include "result_check.h"
#include "xtc.h"

namespace pleat::server {
namespace {

constexpr std::chrono::seconds kProgressPeriod{2};

void require_stored_result(const Site& site, const Unit& unit) {
  if (!site.store.has(unit.result_key)) {
    throw Error("the result of {} is missing. Put {} back from a backup", describe(unit),
                site.store.where(unit.result_key));
  }
}

Fetched fetch_stored_result(const Site& site, const Unit& unit) {
  require_stored_result(site, unit);
  return site.store.fetch(unit.result_key);
}

std::uint64_t size_or_zero(const fs::path& file) {
  return fs::exists(file) ? fs::file_size(file) : 0;
}

class CloneExport {
 public:
  CloneExport(Site& site, const RunFacts& facts, std::vector<Unit> units, const fs::path& stem)
      : site_(site),
        settings_(facts.settings),
        units_(std::move(units)),
        folder_(stem),
        xtc_path_(stem.string() + ".xtc") {}

  /// Returns a line about the outcome.
  std::string run(const Report& progress) {
    make_directories(folder_);
    resume();
    const std::size_t kept = done_;
    for (MonoTime next_report = mono_now() + kProgressPeriod; done_ < units_.size();) {
      append(units_[done_]);
      if (mono_now() >= next_report && done_ < units_.size()) {
        save();
        progress(fmt::format("{}: {} of {} generations so far", folder_.string(), done_, units_.size()));
        next_report = mono_now() + kProgressPeriod;
      }
    }
    if (done_ > kept) {
      save();
    }
    save_legs();
    return fmt::format("{}: {}generations 0 to {} ({} new)", (xtc_ ? xtc_path_ : folder_).string(),
                       xtc_ ? fmt::format("{} frames of {} atoms, ", frames_, atoms_) : "", done_ - 1,
                       done_ - kept);
  }

 private:
  /// Keeps the generations of an earlier export that are still whole.
  void resume() {
    const std::vector<PartExtent> listed = read_parts(folder_, units_);
    const std::uint64_t xtc_size = size_or_zero(xtc_path_);
    const std::uint64_t globals_size = size_or_zero(folder_ / kGlobalsFile);
    PartExtent last;
    for (const PartExtent& part : listed) {
      if (part.xtc_bytes > xtc_size || part.globals_bytes > globals_size) {
        break;
      }
      frames_ += part.frames;
      parts_ += parts_row(units_[done_++], part);
      last = part;
    }
    stretches_ = kept_stretches(folder_, done_);
    if (done_ > 0 && !fs::exists(folder_ / kStretchTableFile)) {
      list_earlier_stretches();
    }
    // What is left of these is about to be cut off, which is safe only if they can be written again.
    for (std::size_t gen = done_; gen < listed.size(); ++gen) {
      require_stored_result(site_, units_[gen]);
    }
    if (!fs::exists(folder_ / kPartsFile) || parts_ != read_file(folder_ / kPartsFile, limits::kGiB)) {
      // Before the other files change, or the old list would vouch for new bytes.
      save();
    }
    if (settings_.xtc_interval > 0 && settings_.xtc_interval <= settings_.steps) {
      reopen(xtc_, xtc_path_, last.xtc_bytes);
    }
    if (settings_.globals_interval > 0) {
      reopen(globals_, folder_ / kGlobalsFile, last.globals_bytes);
    }
    if (last.xtc_bytes > 0) {
      InputFile earlier(xtc_path_);
      FunctionSink nowhere([](std::string_view) {});
      atoms_ = copy_xtc_frame(earlier, nowhere, 0, xtc_path_.string()).value().atoms;
    }
  }

  /// The table was deleted, or a server that had none began this export.
  void list_earlier_stretches() {
    for (const Unit& unit : std::span(units_).first(done_)) {
      if (site_.store.has(unit.result_key)) {
        stretches_ += stretch_rows(unit, site_.store.fetch(unit.result_key).path, settings_.steps);
      }
    }
    write_file_atomically(folder_ / kStretchTableFile, stretches_);
  }

  static void reopen(std::optional<OutputFile>& file, const fs::path& path, std::uint64_t size) {
    if (file.emplace(path).size() != size) {
      file->truncate(size);
    }
  }

  void append(const Unit& unit) {
    const Fetched result = fetch_stored_result(site_, unit);
    const std::uint64_t first_frame = frames_;
    if (xtc_) {
      append_frames(result.path / unitfile::kXtcFile, unit);
    }
    if (globals_ && fs::is_regular_file(result.path / settings_.globals_file)) {
      append_globals(result.path / settings_.globals_file, unit);
    }
    stretches_ += stretch_rows(unit, result.path, settings_.steps);
    parts_ += parts_row(
        unit, {first_frame, frames_ - first_frame, xtc_ ? xtc_->size() : 0, globals_ ? globals_->size() : 0});
    ++done_;
  }

  /// Times need no change: each generation starts at the time at which the one before it ended.
  void append_frames(const fs::path& file, const Unit& unit) {
    InputFile input(file);
    const std::string what = site_.store.where(unit.result_key);
    while (const std::optional<XtcFrame> frame =
               copy_xtc_frame(input, *xtc_, unit.gen * settings_.steps, what)) {
      if (frames_++ > 0 && frame->atoms != atoms_) {
        throw Error("{} has {} atoms, but the generations before it have {}", what, frame->atoms, atoms_);
      }
      atoms_ = frame->atoms;
    }
  }

  /// Steps are made to count from the first generation. A later generation's row for step 0 is left out if
  /// the one before it ended with that row.
  void append_globals(const fs::path& file, const Unit& unit) {
    const bool repeats = unit.gen > 0 && settings_.steps % settings_.globals_interval == 0;
    LineSplitter lines(limits::kMiB, [&](std::string_view line) {
      const std::size_t comma = std::min(line.find(','), line.size());
      const auto step = parse_number<std::uint32_t>(line.substr(0, comma));
      if (!step && globals_->size() == 0) {
        globals_->write(fmt::format("{}\n", line));
      } else if (step && !(repeats && step == 0)) {
        globals_->write(fmt::format("{}{}\n", *step + unit.gen * settings_.steps, line.substr(comma)));
      }
    });
    InputFile input(file);
    copy_stream(input, lines);
    lines.flush();
  }

  void save() {
    for (std::optional<OutputFile>* file : {&xtc_, &globals_}) {
      if (*file) {
        (*file)->sync();
      }
    }
    write_file_atomically(folder_ / kStretchTableFile, stretches_);
    write_file_atomically(folder_ / kPartsFile, parts_);
  }

  void save_legs() {
    const std::vector<Leg> legs = site_.database.legs_in(fs::path(units_.front().result_key).parent_path());
    if (const std::string text = legs_text(units_, legs, settings_.steps); !text.empty()) {
      write_file_atomically(folder_ / kLegsFile, text);
    }
  }

  Site& site_;
  const unitfile::Settings& settings_;
  std::vector<Unit> units_;
  fs::path folder_;
  fs::path xtc_path_;
  std::optional<OutputFile> xtc_;
  std::optional<OutputFile> globals_;
  std::string parts_ = parts_header();
  std::string stretches_;
  std::size_t done_ = 0;
  std::uint64_t frames_ = 0;
  std::uint32_t atoms_ = 0;
};

void export_topology(const Site& site, const Run& run, const Unit& sample, const fs::path& path,
                     const Report& report) {
  const fs::path source = site.store.fetch_and_keep(run.inputs_key) / kTopologyFile;
  if (!fs::exists(source)) {
    report(fmt::format("Run {} has no topology, since its inputs had no PDB file", run.run));
    return;
  }
  const std::string pdb = read_file(source, kMaxPdbBytes);
  const std::vector<std::int64_t> chosen = read_xtc_atoms(fetch_stored_result(site, sample).path, run.atoms);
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

void export_run(Site& site, const Project& project, const RunFacts& facts, const fs::path& folder,
                const Report& report) {
  const int run = facts.run.run;
  std::optional<Unit> sample;
  for (int clone = 0; clone < project.clones; ++clone) {
    std::vector<Unit> units = site.database.done_units(project.id, run, clone);
    if (units.empty()) {
      continue;
    }
    if (!sample) {
      sample = units.back();
    }
    const Report counted = [&](const std::string& line) {
      report(
          fmt::format("[{}/{}] {}", run * project.clones + clone + 1, project.runs * project.clones, line));
    };
    counted(CloneExport(site, facts, std::move(units), folder / fmt::format("clone{}", clone)).run(counted));
  }
  if (facts.settings.xtc_interval == 0 || facts.settings.xtc_interval > facts.settings.steps) {
    report(fmt::format("Run {} records no frames: see xtcFreq in its core.xml", run));
  } else if (sample) {
    export_topology(site, facts.run, *sample, folder / kTopologyFile, report);
  }
}

}  // namespace

void export_project(Site& site, std::int64_t project_id, const fs::path& out, const Report& report) {
  const Project project = site.project(project_id);
  if (fs::exists(out) && !fs::is_directory(out)) {
    throw Error("{} is a file. Give a folder with --out", out.string());
  }
  const bool any_done = site.database.count_units(project.id, wall_now()).done > 0;
  if (any_done) {
    make_directories(out);
  }
  const UniqueFd one_export_at_a_time = fs::exists(out) ? open_locked(out, O_RDONLY, LOCK_EX) : UniqueFd();
  require_own_export(site, project, out);
  if (!any_done) {
    report(fmt::format("Project {} has no frames yet, so nothing was written", project.id));
    return;
  }
  label_export(project, out);
  for (int run = 0; run < project.runs; ++run) {
    export_run(site, project, *site.run_facts(project.id, run), out / fmt::format("run{}", run), report);
  }
}

void copy_unit_files(Site& site, const Unit& unit, const fs::path& out) {
  if (unit.state != UnitState::kDone) {
    throw Error("{} is {}, so it has no files", describe(unit), kUnitStateNames.of(unit.state));
  }
  const Fetched result = fetch_stored_result(site, unit);
  make_directories(out);
  fs::copy(result.path, out, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
}

}  // namespace pleat::server
