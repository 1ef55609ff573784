// A generation's piece of a file is kept if it has the hash that parts.csv lists. Otherwise it is written
// again from the stored result, which GrowingFile turns into a comparison as far as the file has bytes there.
#include "clone_export.h"

#include <deque>

#include "pleat/base/encoding.h"
#include "pleat/base/limits.h"
#include "pleat/contracts/unitfile/result.h"

#include "dispatch/attempts.h"
#include "export_pieces.h"
#include "growing_file.h"
#include "storage/checksums.h"

namespace pleat::server {
namespace {

constexpr std::chrono::seconds kProgressPeriod{2};

std::string missing_result(const PayloadStore& store, const Unit& unit) {
  return fmt::format("the result of {} is missing. Put {} back from a backup", describe(unit),
                     store.where(unit.result_key));
}

/// Returns the Error that `work` throws, unless that is this machine's.
std::optional<std::string> flaw_in(const std::function<void()>& work) {
  try {
    work();
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

/// Fetched, and checked against its hashes, only if a piece has to be written.
class StoredResult {
 public:
  StoredResult(const PayloadStore& store, const Unit& unit) : store_(store), unit_(unit) {}

  bool exists() const { return copy_ || store_.has(unit_.result_key); }
  bool was_read() const { return copy_.has_value(); }

  std::optional<archive::Member> file(const std::string& name) {
    if (!copy_) {
      copy_ = fetch_stored_result(store_, unit_);
      has_hashes_ = store_.check_hashes(unit_.result_key, copy_->path);
    }
    const fs::path path = copy_->path / name;
    return fs::is_regular_file(path) ? std::optional(archive::Member::of_file(name, path)) : std::nullopt;
  }

  /// Once a file has been asked for. If so, its frames were decoded when it came.
  bool has_hashes() const { return has_hashes_; }

 private:
  const PayloadStore& store_;
  const Unit& unit_;
  std::optional<Fetched> copy_;
  bool has_hashes_ = false;
};

class CloneExport {
 public:
  CloneExport(UnitTables& tables, const PayloadStore& store, const unitfile::Settings& settings,
              const std::vector<Unit>& units, const fs::path& folder, const Report& flaw)
      : tables_(tables),
        store_(store),
        settings_(settings),
        units_(units),
        folder_(folder),
        flaw_(flaw),
        listed_(read_parts(folder, units)) {
    for (std::size_t file = 0; file < kGrowingCount; ++file) {
      files_.emplace_back(path_of(static_cast<Growing>(file), folder));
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
    return file == kXtcOut       ? frames_every(settings_.xtc_interval) > 0
           : file == kTrrOut     ? frames_every(settings_.trr_interval) > 0
           : file == kGlobalsOut ? settings_.globals_interval > 0
                                 : true;
  }

  void add(const Unit& unit) {
    const auto frames = static_cast<std::uint64_t>(frames_every(settings_.xtc_interval));
    PartExtent part{unit.gen * frames, frames};
    StoredResult result(store_, unit);
    for (const Growing file : {kXtcOut, kGlobalsOut, kTrrOut, kStretchesOut}) {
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
  std::optional<Piece> keep(Growing which, const Unit& unit, const StoredResult& result) {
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
        note_gap(which, unit, missing_result(store_, unit));
      }
      return;
    }
    std::int64_t frames = 0;
    const auto count = [&] { walk_frames({path, bytes}, kXtcFormat, [&](const auto&...) { ++frames; }); };
    if (!listed.sha256.empty() ||
        (which == kXtcOut && (flaw_in(count) || frames != frames_every(settings_.xtc_interval)))) {
      throw Error("{} has been changed since it was exported, and {}", path.string(),
                  missing_result(store_, unit));
    }
  }

  void write(Growing which, const Unit& unit, StoredResult& result) {
    const std::array<std::string, kGrowingCount> names{unitfile::kXtcFile, settings_.globals_file,
                                                       unitfile::kTrrFile, unitfile::kStretchesFile};
    const std::optional<archive::Member> source = result.file(names[which]);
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
               : names[which] + " is missing";
    if (flaw && which == kXtcOut) {
      throw_damaged(store_.where(unit.result_key), *flaw);
    }
    if (flaw) {
      // Version 0.1.0 took such results, and the frames after them are still of use.
      note_gap(which, unit, fmt::format("in {}, {}", store_.where(unit.result_key), *flaw));
      return;
    }
    file.write(text);
    if (which == kGlobalsOut) {
      write_globals(source->content, settings_, unit.gen, file);
    } else if (which != kStretchesOut) {
      write_frames(*source, which == kXtcOut ? kXtcFormat : kTrrFormat, unit.gen * settings_.steps, file);
    }
  }

  /// Throws if `source` cannot be joined on. Returns the text that goes before its rows, or instead of them.
  std::string inspect(Growing which, const Unit& unit, const archive::Member& source,
                      const StoredResult& result) const {
    if (which == kStretchesOut) {
      return stretch_rows(source, unit.gen, settings_.steps);
    }
    const GrowingFile& file = files_[which];
    if (which == kGlobalsOut) {
      const std::string header = checked_globals_header(source, settings_);
      if (file.position() > 0 && commas_in_first_line(file.path()) != std::ranges::count(header, ',')) {
        throw Error("{} has other columns than the generations before it", source.path);
      }
      return file.position() == 0 ? header : "";
    }
    const TrajectoryFormat& format = which == kXtcOut ? kXtcFormat : kTrrFormat;
    if (!result.has_hashes()) {
      walk_due_frames(source, format, which == kXtcOut ? settings_.xtc_interval : settings_.trr_interval,
                      settings_.steps, [](const auto&...) {});
    }
    if (file.position() > 0 &&
        atoms_in(source, format) != atoms_in(archive::Member::of_file(file.path(), file.path()), format)) {
      throw Error("{} has other atoms than the generations before it", source.path);
    }
    return "";
  }

  static std::int64_t commas_in_first_line(const fs::path& file) {
    InputFile input(file);
    std::string text(std::min(input.size(), limits::kMiB), '\0');
    read_fully(input, text);
    return std::count(text.begin(), std::ranges::find(text, '\n'), ',');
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
    const std::vector<Leg> legs = tables_.legs_in(fs::path(units_.front().result_key).parent_path());
    if (const std::string text = legs_text(units_, legs, settings_.steps); !text.empty()) {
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

  UnitTables& tables_;
  const PayloadStore& store_;
  const unitfile::Settings& settings_;
  const std::vector<Unit>& units_;
  fs::path folder_;
  const Report& flaw_;
  /// By an earlier export, and by this one so far.
  std::vector<PartExtent> listed_;
  std::vector<PartExtent> parts_;
  std::deque<GrowingFile> files_;
  int fresh_ = 0;
};

}  // namespace

Fetched fetch_stored_result(const PayloadStore& store, const Unit& unit) {
  if (!store.has(unit.result_key)) {
    throw Error("{}", missing_result(store, unit));
  }
  return store.fetch(unit.result_key);
}

void export_clone(UnitTables& tables, const PayloadStore& store, const unitfile::Settings& settings,
                  const std::vector<Unit>& units, const fs::path& folder, const Report& progress,
                  const Report& flaw) {
  CloneExport(tables, store, settings, units, folder, flaw).run(progress);
}

}  // namespace pleat::server
