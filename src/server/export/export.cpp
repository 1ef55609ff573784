// What is wrong with one clone does not hold up the others. It is told at the end, as an error.
#include "pleat/server/export/export.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/text.h"

#include "clone_export.h"
#include "export_folder.h"
#include "projects/record_json.h"

namespace pleat::server {
namespace {

constexpr std::size_t kMostFlawsTold = 50;

/// Returns whether the file holds that text now.
bool write_unless_edited(const fs::path& path, const std::string& text, const Report& report) {
  if (!fs::exists(path)) {
    write_file_atomically(path, text);
  } else if (crypto::sha256_file(path) != crypto::sha256(text)) {
    report(fmt::format("{} has been edited, and stays so. Move it away to get the inputs' again",
                       path.string()));
    return false;
  }
  return true;
}

void export_topology(RunFrames& frames, Track track, const Unit& sample, const fs::path& stem,
                     const Report& report) {
  try {
    const auto [name, text] = frames.topology(track, sample);
    if (const fs::path path = stem.string() + fs::path(name).extension().string();
        write_unless_edited(path, text, report)) {
      report(fmt::format("{}: {} atoms", path.string(), frames.atoms(track, sample).size()));
    }
  } catch (const NotFound& none) {
    report(none.what());
  }
}

class ProjectExport {
 public:
  ProjectExport(ResultSource& source, const Selection& selection, const FrameOptions& options,
                const Report& report)
      : source_(source),
        options_(options),
        report_(report),
        chosen_(select_clones(source.runs(), selection)) {
    for (const ChosenRun& run : chosen_) {
      for (const auto& [first, last] : run.clones) {
        total_ += last - first + 1;
      }
      if (!options.atoms.empty()) {
        // Before anything is written.
        const RunFrames checked(source, run.run, options);
      }
    }
  }

  bool is_chosen(int run, int clone) const {
    const auto found =
        std::ranges::lower_bound(chosen_, run, {}, [](const ChosenRun& one) { return one.run.run; });
    return found != chosen_.end() && found->run.run == run && found->has(clone);
  }

  void write(const fs::path& out) {
    for (const ChosenRun& run : chosen_) {
      try {
        write_run(run, out / fmt::format("run{}", run.run.run));
      } catch (const Damaged& damage) {
        note_flaw(damage.what());
      }
    }
    if (flaws_ > 0) {
      throw Error("the export is not whole:\n  {}{}", join(told_, "\n  "),
                  flaws_ > told_.size() ? fmt::format("\n  and {} more", flaws_ - told_.size()) : "");
    }
  }

 private:
  void note_flaw(const std::string& line) {
    if (++flaws_ <= kMostFlawsTold) {
      told_.push_back(line);
    }
  }

  void write_run(const ChosenRun& chosen, const fs::path& folder) {
    const Run& run = chosen.run;
    RunFrames frames(source_, run, options_);
    std::optional<Unit> sample;
    for (const auto& [first, last] : chosen.clones) {
      for (int clone = first; clone <= last; ++clone) {
        const CloneHistory history = source_.history(run.run, clone);
        if (!sample && !history.done.empty() && source_.has_files(history.done.back())) {
          sample = history.done.back();
        }
        ++reached_;
        export_clone(
            source_, frames, history, folder / fmt::format("clone{}", clone),
            [&](const std::string& line) { report_(fmt::format("[{}/{}] {}", reached_, total_, line)); },
            [&](const std::string& line) { note_flaw(line); });
      }
    }
    if (!frames.has(Track::kXtc)) {
      report_(fmt::format("Run {} records no XTC frames: see xtcFreq in its core.xml", run.run));
    }
    if (sample) {
      describe_run(run, frames, *sample, folder);
    }
  }

  void describe_run(const Run& run, RunFrames& frames, const Unit& sample, const fs::path& folder) const {
    Json record{{"format", 1}};
    record.update(origin_json(run));
    write_unless_edited(folder / "run.json", dump_json(record, 2) + '\n', report_);
    const bool has_xtc = frames.has(Track::kXtc);
    if (has_xtc) {
      export_topology(frames, Track::kXtc, sample, folder / "topology", report_);
    }
    if (frames.has(Track::kTrr) && (!has_xtc || frames.settings().trr_atoms != frames.settings().xtc_atoms)) {
      export_topology(frames, Track::kTrr, sample, folder / (has_xtc ? "topology-trr" : "topology"), report_);
    }
  }

  ResultSource& source_;
  const FrameOptions& options_;
  const Report& report_;
  std::vector<ChosenRun> chosen_;
  std::int64_t total_ = 0;
  std::int64_t reached_ = 0;
  std::vector<std::string> told_;
  std::size_t flaws_ = 0;
};

}  // namespace

void export_project(ResultSource& source, const Selection& selection, const FrameOptions& options,
                    const fs::path& out, const Report& report) {
  if (fs::exists(out) && !fs::is_directory(out)) {
    throw Error("{} is a file. Give a folder with --out", out.string());
  }
  const std::string frames = describe(options);
  ProjectExport project(source, selection, options, report);
  const bool any_done = source.has_results();
  if (any_done) {
    make_directories(out);
  }
  const io::FileLock one_export_at_a_time = fs::exists(out) ? io::FileLock::on_folder(out) : io::FileLock();
  require_own_export(source, frames, out, [&](int run, int clone) { return project.is_chosen(run, clone); });
  if (!any_done && !has_label(out)) {
    report(fmt::format("Project {} has no frames yet, so nothing was written", source.project()));
    return;
  }
  label_export(source, frames, out);
  project.write(out);
}

void copy_unit_files(ResultSource& source, const Unit& unit, const fs::path& out) {
  require_files(source, unit);
  const std::vector<archive::Member> files = source.all_files(unit);
  for (const archive::Member& file : files) {
    if (ContentReader bytes(file.content);
        fs::exists(out / file.path) && crypto::sha256_file(out / file.path) != crypto::sha256(bytes)) {
      throw Error("{} would be replaced. Nothing was changed. Choose another folder with --out",
                  (out / printable(file.path)).string());
    }
  }
  for (const archive::Member& file : files) {
    if (!fs::exists(out / file.path)) {
      make_directories((out / file.path).parent_path());
      ContentReader bytes(file.content);
      AtomicFile copy(out / file.path);
      copy_stream(bytes, copy);
      copy.commit();
    }
  }
}

}  // namespace pleat::server
