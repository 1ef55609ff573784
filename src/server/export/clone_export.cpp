// A generation's piece of a file is kept if it has the hash that parts.csv lists. Otherwise it is written
// again from the stored result, which GrowingFile turns into a comparison as far as the file has bytes there.
#include "clone_export.h"

#include <deque>

#include "pleat/base/encoding.h"
#include "pleat/base/limits.h"
#include "pleat/contracts/unitfile/energies.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/system/net/http_client.h"

#include "dispatch/attempts.h"
#include "export_pieces.h"
#include "export_rollback.h"
#include "growing_file.h"
#include "storage/checksums.h"

namespace pleat::server {
namespace {

constexpr std::chrono::seconds kProgressPeriod{2};

/// Returns the Error that `work` throws, unless that is this machine's or the network's.
std::optional<std::string> flaw_in(const std::function<void()>& work) {
  try {
    work();
  } catch (const SystemError&) {
    throw;
  } catch (const net::NetworkError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

/// Fetched, and checked against its hashes, only if a piece has to be written.
class LazyResult {
 public:
  LazyResult(ResultSource& source, const Unit& unit, const std::vector<std::string>& names)
      : source_(source), unit_(unit), names_(names) {}

  bool exists() const { return copy_ || source_.has_files(unit_); }
  bool was_read() const { return copy_.has_value(); }

  std::optional<archive::Member> file(const std::string& name) {
    if (!copy_) {
      require_files(source_, unit_);
      copy_ = source_.files(unit_, names_);
    }
    const auto found = std::ranges::find(copy_->files, name, &archive::Member::path);
    return found != copy_->files.end() ? std::optional(*found) : std::nullopt;
  }

  /// Once a file has been asked for.
  bool was_checked() const { return copy_->were_checked; }

 private:
  ResultSource& source_;
  const Unit& unit_;
  const std::vector<std::string>& names_;
  std::optional<ResultFiles> copy_;
};

class CloneExport {
 public:
  CloneExport(ResultSource& source, RunFrames& frames, const CloneHistory& history, const fs::path& folder,
              std::vector<PartExtent> listed, const Report& flaw)
      : source_(source),
        frames_(frames),
        settings_(frames.settings()),
        units_(history.done),
        legs_(history.legs),
        folder_(folder),
        flaw_(flaw),
        listed_(std::move(listed)) {
    for (std::size_t file = 0; file < kGrowingCount; ++file) {
      files_.emplace_back(path_of(static_cast<Growing>(file), folder));
      if (is_recorded(static_cast<Growing>(file))) {
        recorded_.push_back(name_in_result(static_cast<Growing>(file)));
      }
    }
  }

  void run(const Report& progress) {
    make_directories(folder_);
    if (!fs::exists(folder_ / kPartsFile)) {
      // First, so that a file without one is known to be somebody else's.
      save();
    }
    const std::optional<std::string> stop = flaw_in([&] { add_generations(progress); });
    save();
    save_legs();
    if (stop) {
      flaw_(*stop);
    } else {
      summarize(progress);
    }
  }

 private:
  void add_generations(const Report& progress) {
    MonoTime next_report = mono_now() + kProgressPeriod;
    for (const Unit& unit : units_) {
      add(unit);
      if (mono_now() >= next_report && parts_.size() < units_.size()) {
        save();
        progress(
            fmt::format("{}: {} of {} generations so far", folder_.string(), parts_.size(), units_.size()));
        next_report = mono_now() + kProgressPeriod;
      }
    }
    for (std::size_t file = 0; file < kGrowingCount; ++file) {
      if (is_recorded(static_cast<Growing>(file))) {
        files_[file].require_end();
      }
    }
  }

  std::int64_t frames_every(std::int64_t interval) const {
    return interval > 0 ? settings_.steps / interval : 0;
  }

  bool is_recorded(Growing file) const {
    return file == kXtcOut        ? frames_.has(Track::kXtc)
           : file == kTrrOut      ? frames_.has(Track::kTrr)
           : file == kGlobalsOut  ? settings_.globals_interval > 0
           : file == kEnergiesOut ? settings_.energies.interval > 0
                                  : true;
  }

  std::string name_in_result(Growing file) const {
    return std::array<std::string, kGrowingCount>{unitfile::kXtcFile, settings_.globals_file,
                                                  unitfile::kTrrFile, unitfile::kStretchesFile,
                                                  unitfile::kEnergiesFile}[file];
  }

  /// Nothing for a file that is no table of steps.
  std::optional<TableSteps> steps_of(Growing file) const {
    if (file == kEnergiesOut) {
      return TableSteps{settings_.energies.interval, settings_.energies.interval, settings_.steps};
    }
    return file == kGlobalsOut ? std::optional(TableSteps{0, settings_.globals_interval, settings_.steps})
                               : std::nullopt;
  }

  void add(const Unit& unit) {
    const auto frames = static_cast<std::uint64_t>(frames_every(settings_.xtc_interval));
    PartExtent part{unit.gen * frames, frames};
    LazyResult result(source_, unit, recorded_);
    for (const Growing file : {kXtcOut, kGlobalsOut, kTrrOut, kStretchesOut, kEnergiesOut}) {
      const std::optional<Piece> kept = is_recorded(file) ? keep(file, unit, result) : std::nullopt;
      if (is_recorded(file) && !kept) {
        write(file, unit, result);
      }
      part.pieces[file] = kept ? *kept : files_[file].end_piece();
    }
    const bool listed = parts_.size() < listed_.size();
    fresh_ += !listed || (result.was_read() && files_[kXtcOut].has_grown()) ? 1 : 0;
    parts_.push_back(std::move(part));
  }

  /// Passes over the piece that an earlier export wrote, unless the result is needed to check or complete it.
  std::optional<Piece> keep(Growing which, const Unit& unit, const LazyResult& result) {
    const std::size_t gen = parts_.size();
    if (gen >= listed_.size()) {
      return std::nullopt;
    }
    GrowingFile& file = files_[which];
    const Piece& listed = listed_[gen].pieces[which];
    const std::uint64_t size = listed.end - (gen > 0 ? listed_[gen - 1].pieces[which].end : 0);
    const std::optional<Content> bytes = file.peek(size);
    if (!bytes) {
      return std::nullopt;
    }
    ContentReader reader(*bytes);
    const std::string sha256 = to_hex(crypto::sha256(reader));
    const bool is_gap = size == 0 && which != kStretchesOut;
    if (sha256 != listed.sha256 || is_gap) {
      if (result.exists()) {
        return std::nullopt;
      }
      vouch_without_result(which, unit, listed, *bytes);
    }
    file.skip(size);
    return Piece{file.position(), sha256};
  }

  /// The export may be all that is left of a generation, and version 0.1.0 listed no hashes.
  void vouch_without_result(Growing which, const Unit& unit, const Piece& listed, const Content& bytes) {
    const fs::path& path = files_[which].path();
    if (bytes.size() == 0) {
      if (which != kStretchesOut) {
        note_gap(which, unit, missing_result(source_, unit));
      }
      return;
    }
    std::int64_t frames = 0;
    const auto count = [&] { walk_frames({path, bytes}, kXtcFormat, [&](const auto&...) { ++frames; }); };
    if (!listed.sha256.empty() ||
        (which == kXtcOut && (flaw_in(count) || frames != frames_every(settings_.xtc_interval)))) {
      throw Error("{} has been changed since it was exported, and {}", path.string(),
                  missing_result(source_, unit));
    }
  }

  void write(Growing which, const Unit& unit, LazyResult& result) {
    const std::optional<archive::Member> source = result.file(name_in_result(which));
    GrowingFile& file = files_[which];
    if (which == kStretchesOut && file.position() == 0) {
      file.write(kStretchesHeader);
    }
    if (which == kStretchesOut && !source) {
      return;
    }
    // Before a byte is written, since none can be taken back.
    std::string text;
    const std::optional<std::string> flaw =
        source ? flaw_in([&] { text = inspect(which, unit, *source, result); })
               : name_in_result(which) + " is missing";
    if (flaw && which == kXtcOut) {
      throw_damaged(source_.where(unit), *flaw);
    }
    if (flaw) {
      // Version 0.1.0 took such results, and the frames after them are still of use.
      note_gap(which, unit, fmt::format("in {}, {}", source_.where(unit), *flaw));
      return;
    }
    file.write(text);
    if (const std::optional<TableSteps> steps = steps_of(which)) {
      write_table(source->content, *steps, unit.gen, file);
    } else if (which != kStretchesOut) {
      frames_.write(which == kXtcOut ? Track::kXtc : Track::kTrr, unit, *source, file);
    }
  }

  /// Throws if `source` cannot be joined on. Returns the text that goes before its rows, or instead of them.
  std::string inspect(Growing which, const Unit& unit, const archive::Member& source,
                      const LazyResult& result) const {
    if (which == kStretchesOut) {
      return stretch_rows(source, unit.gen, settings_.steps);
    }
    const GrowingFile& file = files_[which];
    if (const std::optional<TableSteps> steps = steps_of(which)) {
      const std::string header = checked_table_header(source, *steps);
      if (file.position() > 0 && !has_same_columns(which, first_line(file.path()), header)) {
        throw Error("{} has other columns than the generations before it", source.path);
      }
      return file.position() == 0 ? header : "";
    }
    const TrajectoryFormat& format = which == kXtcOut ? kXtcFormat : kTrrFormat;
    if (!result.was_checked()) {
      walk_due_frames(source, format, which == kXtcOut ? settings_.xtc_interval : settings_.trr_interval,
                      settings_.steps, [](const auto&...) {});
    }
    if (file.position() > 0 && frames_.is_plain() &&
        atoms_in(source, format) != atoms_in(archive::Member::of_file(file.path(), file.path()), format)) {
      throw Error("{} has other atoms than the generations before it", source.path);
    }
    return "";
  }

  /// Version 0.1.0 wrote the header of the global variables as it came, so there only the count can be
  /// compared.
  static bool has_same_columns(Growing which, const std::string& written, const std::string& header) {
    return which == kEnergiesOut ? written + '\n' == header
                                 : std::ranges::count(written, ',') == std::ranges::count(header, ',');
  }

  static std::string first_line(const fs::path& file) {
    InputFile input(file);
    std::string text(std::min(input.size(), limits::kMiB), '\0');
    read_fully(input, text);
    return text.substr(0, text.find('\n'));
  }

  static std::uint32_t atoms_in(const archive::Member& file, const TrajectoryFormat& format) {
    ContentReader input(file.content);
    FunctionSink nowhere([](std::string_view) {});
    return format.copy_frame(input, nowhere, 0, file.path).value_or(Frame()).atoms;
  }

  void note_gap(Growing which, const Unit& unit, const std::string& cause) {
    flaw_(fmt::format("{} lacks generation {}: {}", files_[which].path().string(), unit.gen, cause));
  }

  /// The rows of an earlier export that have not been reached stay, since their results may be gone.
  void save() {
    std::string text = parts_header();
    for (std::size_t gen = 0; gen < std::max(parts_.size(), listed_.size()); ++gen) {
      text += parts_row(units_[gen], gen < parts_.size() ? parts_[gen] : listed_[gen], settings_.steps);
    }
    for (GrowingFile& file : files_) {
      file.sync();
    }
    if (const fs::path path = folder_ / kPartsFile;
        !fs::exists(path) || read_file(path, limits::kGiB) != text) {
      write_file_atomically(path, text);
    }
  }

  void save_legs() {
    if (const std::string text = legs_text(units_, legs_, settings_.steps); !text.empty()) {
      write_file_atomically(folder_ / kLegsFile, text);
    }
  }

  void summarize(const Report& progress) const {
    const std::int64_t gens = std::ssize(units_);
    const auto contents = [&](Growing which, const TrajectoryFormat& format, std::int64_t interval) {
      const fs::path& path = files_[which].path();
      const std::int64_t whole =
          std::ranges::count_if(parts_, [&, end = std::uint64_t{0}](const PartExtent& part) mutable {
            return std::exchange(end, part.pieces[which].end) != part.pieces[which].end;
          });
      return fmt::format("{}: {} frames of {} atoms", path.string(), whole * frames_every(interval),
                         atoms_in(archive::Member::of_file(path, path), format));
    };
    const bool has_xtc = files_[kXtcOut].position() > 0;
    const bool has_trr = files_[kTrrOut].position() > 0;
    progress(fmt::format(
        "{} generations 0 to {} ({} new)",
        has_xtc ? contents(kXtcOut, kXtcFormat, settings_.xtc_interval) + "," : folder_.string() + ":",
        gens - 1, fresh_));
    if (has_trr) {
      progress(contents(kTrrOut, kTrrFormat, settings_.trr_interval));
    }
    if ((has_xtc || has_trr) && gens * settings_.steps >= kStepWrap) {
      progress(fmt::format(
          "A frame has no room for a step of {} or more, so the frames' steps start again from 0 there. {} "
          "has each generation's true step",
          kStepWrap, (folder_ / kPartsFile).string()));
    }
  }

  ResultSource& source_;
  RunFrames& frames_;
  const unitfile::Settings& settings_;
  const std::vector<Unit>& units_;
  const std::vector<Leg>& legs_;
  fs::path folder_;
  const Report& flaw_;
  /// By an earlier export, and by this one so far.
  std::vector<PartExtent> listed_;
  std::vector<PartExtent> parts_;
  std::deque<GrowingFile> files_;
  /// The names in a result of those that the run records.
  std::vector<std::string> recorded_;
  int fresh_ = 0;
};

}  // namespace

void export_clone(ResultSource& source, RunFrames& frames, const CloneHistory& history,
                  const fs::path& folder, const Report& progress, const Report& flaw) {
  Listing listing = read_parts(folder, history);
  if (listing.valid < listing.parts.size()) {
    if (const std::optional<std::string> stop = flaw_in([&] { cut_invalidated(folder, listing); })) {
      flaw(*stop);
      return;
    }
    progress(fmt::format("{}: cut off generations {} to {}, which have been invalidated", folder.string(),
                         listing.valid, listing.parts.size() - 1));
    listing.parts.resize(listing.valid);
  }
  if (!history.done.empty()) {
    CloneExport(source, frames, history, folder, std::move(listing.parts), flaw).run(progress);
  }
}

}  // namespace pleat::server
