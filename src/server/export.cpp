// A clone's files only ever grow. parts.csv is written last and says how long they were, so an export that
// was cut short, or whose files were changed, is mended by the next.
#include <algorithm>

#include <fcntl.h>
#include <sys/file.h>

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/lines.h"
#include "pleat/base/text.h"
#include "pleat/server/projects.h"

#include "pdb.h"
#include "result_check.h"
#include "xtc.h"

namespace pleat::server {
namespace {

constexpr const char* kGlobalsFile = "globals.csv";
constexpr const char* kPartsFile = "parts.csv";
constexpr std::string_view kPartsHeader =
    "gen,result,first_frame,frames,xtc_bytes,globals_bytes,finished,core,platform,precision,ns_per_day,"
    "device,user,"
    "team\n";
constexpr std::chrono::seconds kProgressPeriod{2};

/// Quoted, and kept from being taken for a formula by a spreadsheet.
std::string csv_field(std::string_view text) {
  std::string field = text.find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char letter : text) {
    field.append(letter == '"' ? 2 : 1, letter);
  }
  return field + '"';
}

std::string result_name(const Unit& unit) {
  return fs::path(unit.result_key).filename();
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
    return fmt::format("{}: {}generations 0 to {} ({} new)", (xtc_ ? xtc_path_ : folder_).string(),
                       xtc_ ? fmt::format("{} frames of {} atoms, ", frames_, atoms_) : "", done_ - 1,
                       done_ - kept);
  }

 private:
  /// Keeps the generations of an earlier export that are of this clone and still whole.
  void resume() {
    std::uint64_t xtc_bytes = 0;
    std::uint64_t globals_bytes = 0;
    const std::string text =
        fs::exists(folder_ / kPartsFile) ? read_file(folder_ / kPartsFile, limits::kGiB) : "";
    const std::uint64_t xtc_size = size_or_zero(xtc_path_);
    const std::uint64_t globals_size = size_or_zero(folder_ / kGlobalsFile);
    for (const std::string& line :
         split(text.starts_with(kPartsHeader) ? text.substr(kPartsHeader.size()) : "", "\n")) {
      const std::vector<std::string> fields = split(line, ",");
      const auto number = [&](std::size_t at) {
        return parse_number<std::uint64_t>(fields[at]).value_or(UINT64_MAX);
      };
      if (done_ == units_.size() || fields.size() < 6 || fields[1] != result_name(units_[done_]) ||
          number(4) > xtc_size || number(5) > globals_size) {
        break;
      }
      frames_ += number(3);
      xtc_bytes = number(4);
      globals_bytes = number(5);
      parts_ += line + "\n";
      ++done_;
    }
    if (parts_ != text) {
      // Before the other files change, or the old list would vouch for new bytes.
      save();
    }
    if (settings_.xtc_interval > 0 && settings_.xtc_interval <= settings_.steps) {
      reopen(xtc_, xtc_path_, xtc_bytes);
    }
    if (settings_.globals_interval > 0) {
      reopen(globals_, folder_ / kGlobalsFile, globals_bytes);
    }
    if (xtc_bytes > 0) {
      InputFile earlier(xtc_path_);
      FunctionSink nowhere([](std::string_view) {});
      atoms_ = copy_xtc_frame(earlier, nowhere, 0, xtc_path_.string()).value().atoms;
    }
  }

  static void reopen(std::optional<OutputFile>& file, const fs::path& path, std::uint64_t size) {
    if (file.emplace(path).size() != size) {
      file->truncate(size);
    }
  }

  void append(const Unit& unit) {
    const Fetched result = site_.store.fetch(unit.result_key);
    const std::uint64_t first_frame = frames_;
    if (xtc_) {
      append_frames(result.path / unitfile::kXtcFile, unit);
    }
    if (globals_ && fs::is_regular_file(result.path / settings_.globals_file)) {
      append_globals(result.path / settings_.globals_file, unit);
    }
    const Provenance& made = unit.made;
    parts_ += fmt::format("{},{},{},{},{},{},{},{},{},{},{:.6g},{},{},{}\n", unit.gen, result_name(unit),
                          first_frame, frames_ - first_frame, xtc_ ? xtc_->size() : 0,
                          globals_ ? globals_->size() : 0, format_iso(made.time), csv_field(made.core),
                          csv_field(made.platform), csv_field(made.precision), made.ns_per_day,
                          csv_field(made.device), csv_field(made.donor), made.team);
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
    write_file_atomically(folder_ / kPartsFile, parts_);
  }

  Site& site_;
  const unitfile::Settings& settings_;
  std::vector<Unit> units_;
  fs::path folder_;
  fs::path xtc_path_;
  std::optional<OutputFile> xtc_;
  std::optional<OutputFile> globals_;
  std::string parts_{kPartsHeader};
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
  const std::vector<std::int64_t> chosen =
      read_xtc_atoms(site.store.fetch(sample.result_key).path, run.atoms);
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

/// Returns whether any generation is finished.
bool export_run(Site& site, const Project& project, const RunFacts& facts, const fs::path& folder,
                const Report& report) {
  const int run = facts.run.run;
  UniqueFd one_export_at_a_time;
  std::optional<Unit> sample;
  for (int clone = 0; clone < project.clones; ++clone) {
    std::vector<Unit> units = site.database.done_units(project.id, run, clone);
    if (units.empty()) {
      continue;
    }
    if (!sample) {
      sample = units.front();
      make_directories(folder);
      one_export_at_a_time = open_locked(folder, O_RDONLY, LOCK_EX);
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
  return sample.has_value();
}

}  // namespace

void export_project(Site& site, std::int64_t project_id, const fs::path& out, const Report& report) {
  const Project project = site.project(project_id);
  bool wrote = false;
  for (int run = 0; run < project.runs; ++run) {
    wrote |=
        export_run(site, project, *site.run_facts(project.id, run), out / fmt::format("run{}", run), report);
  }
  if (!wrote) {
    report(fmt::format("Project {} has no frames yet, so nothing was written", project.id));
  }
}

}  // namespace pleat::server
