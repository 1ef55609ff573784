// An export may be the last copy of its frames, so nothing in the folder is touched unless the server's
// records account for it.
#include "export_folder.h"

#include <map>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"

#include "dispatch/attempts.h"
#include "formats/result_tables.h"
#include "formats/topology.h"
#include "run_frames.h"

namespace pleat::server {
namespace {

constexpr const char* kExportLabelFile = "export.conf";
/// Only these are read back. The columns between them are written afresh from the server's records.
constexpr std::string_view kPartsLeadingColumns = "gen,result,first_frame,frames,xtc_bytes,globals_bytes,";
/// Version 0.1.0 did not have these.
constexpr std::string_view kPartsTrailingColumns =
    ",after_step,trr_bytes,stretches_bytes,xtc_sha256,globals_sha256,trr_sha256,stretches_sha256,energies_"
    "sha256,"
    "energies_bytes,host";
constexpr const char* kNoHash = "unknown";
constexpr const char* kExportElsewhere = "Nothing was changed. Export to another folder with --out";

std::string host_field(const Provenance& made) {
  // In quotes, or a spreadsheet takes one such as 12e4 for a number.
  return csv_text(made.client_id.empty() ? "unknown" : host_id(made.client_id));
}

constexpr const char* kProvenanceColumns = "finished,core,platform,precision,ns_per_day,device,user,team";

std::string provenance_fields(const Provenance& made) {
  return fmt::format("{},{},{},{},{:.6g},{},{},{}", format_iso(made.time), csv_text(made.core),
                     csv_text(made.platform), csv_text(made.precision), made.ns_per_day,
                     csv_text(made.device), csv_text(made.donor), made.team);
}

void require_own_label(ResultSource& source, const std::string& frames, const fs::path& file) {
  std::map<std::string, std::string> label;
  for (const std::string& line : split(read_file(file), "\r\n")) {
    if (const std::vector<std::string> words = split(line, " ="); words.size() == 2) {
      label[words[0]] = words[1];
    }
  }
  if (label["format"] != "1" && label["format"] != "2") {
    throw Error(
        "{} has a format that this version of Pleat cannot read. Upgrade Pleat, or choose another --out",
        file.string());
  }
  if (label["identity"] != source.identity()) {
    throw Error("{} holds the export of {}project {}. {}", file.parent_path().string(),
                label["project"] == std::to_string(source.project()) ? "another " : "",
                printable(label["project"], 20), kExportElsewhere);
  }
  if (const std::string had = label.contains("frames") ? label["frames"] : describe(FrameOptions());
      had != frames) {
    throw Error("{} was exported with other --atoms or --whole: its frames are '{}'. {}",
                file.parent_path().string(), printable(had, 200), kExportElsewhere);
  }
}

/// The entries named PREFIX0, PREFIX1 and so on, with any extension; by number, and without the extension.
std::map<int, fs::path> numbered_entries(const fs::path& folder, std::string_view prefix) {
  std::map<int, fs::path> found;
  if (!fs::is_directory(folder)) {
    return found;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().stem();
    if (const auto number =
            name.starts_with(prefix) ? parse_number<int>(name.substr(prefix.size())) : std::nullopt) {
      found[*number] = folder / fmt::format("{}{}", prefix, *number);
    }
  }
  return found;
}

/// An export writes each `list` before the files that it covers, so this is not what a killed export left.
void require_no_unlisted(const fs::path& file, const char* list) {
  if (fs::is_regular_file(file) && fs::file_size(file) > 0) {
    throw Error(
        "{} would be replaced, and no {} says where it came from. Move it away, or choose another --out",
        file.string(), list);
  }
}

}  // namespace

fs::path path_of(Growing file, const fs::path& folder) {
  constexpr std::array<const char*, kGrowingCount> kEndings{".xtc", "/globals.csv", ".trr", "/stretches.csv",
                                                            "/energies.csv"};
  return folder.string() + kEndings.at(file);
}

std::string parts_header() {
  return fmt::format("{}{}{}\n", kPartsLeadingColumns, kProvenanceColumns, kPartsTrailingColumns);
}

std::string parts_row(const Unit& unit, const PartExtent& extent, std::int64_t unit_steps) {
  const auto& pieces = extent.pieces;
  std::string row =
      fmt::format("{},{},{},{},{},{},{},{},{},{}", unit.gen, result_name(unit.result_key), extent.first_frame,
                  extent.frames, pieces[kXtcOut].end, pieces[kGlobalsOut].end, provenance_fields(unit.made),
                  unit.gen * unit_steps, pieces[kTrrOut].end, pieces[kStretchesOut].end);
  for (const Piece& piece : pieces) {
    row += "," + (piece.sha256.empty() ? kNoHash : piece.sha256);
  }
  return fmt::format("{},{},{}\n", row, pieces[kEnergiesOut].end, host_field(unit.made));
}

std::string legs_text(const std::vector<Unit>& done, const std::vector<Leg>& legs, std::int64_t unit_steps) {
  std::map<std::string, const Leg*> by_key;
  for (const Leg& leg : legs) {
    by_key[leg.key] = &leg;
  }
  std::string text;
  for (const Unit& unit : done) {
    std::string rows;
    const std::int64_t start = unit.gen * unit_steps;
    // Each is taken out as it is used, so that no damage can make this go round for ever.
    for (auto node = by_key.extract(unit.result_key); node;) {
      const Leg& leg = *node.mapped();
      node = by_key.extract(leg.previous_key);
      const std::int64_t after = start + (node ? node.mapped()->step : 0);
      rows.insert(0, fmt::format("{},{},{},{},{}\n", unit.gen, after, start + leg.step,
                                 provenance_fields(leg.made), host_field(leg.made)));
    }
    text += rows;
  }
  return text.empty() ? text : fmt::format("gen,after_step,last_step,{},host\n{}", kProvenanceColumns, text);
}

Listing read_parts(const fs::path& clone_folder, const CloneHistory& history) {
  const std::vector<Unit>& done = history.done;
  const fs::path file = clone_folder / kPartsFile;
  if (!fs::exists(file)) {
    return {};
  }
  const auto damaged = [&](std::size_t line) {
    return Error("{}:{}: this is not what an export writes. Put the file back, or choose another --out",
                 file.string(), line);
  };
  const std::vector<std::string> lines = split(read_file(file, limits::kGiB), "\r\n");
  if (lines.empty() || !lines.front().starts_with(kPartsLeadingColumns)) {
    throw damaged(1);
  }
  Listing listing;
  for (std::size_t gen = 0; gen + 1 < lines.size(); ++gen) {
    const std::vector<std::string> fields = split(lines[gen + 1], ",");
    const auto number = [&](std::size_t at) {
      const auto value = at < fields.size() ? parse_number<std::uint64_t>(fields[at]) : std::nullopt;
      return value ? *value : throw damaged(gen + 2);
    };
    PartExtent& part =
        listing.parts.emplace_back(PartExtent{number(2), number(3), {{{number(4)}, {number(5)}}}});
    if (lines.front().ends_with(kPartsTrailingColumns)) {
      // From the end, since the text in between may hold commas.
      const std::size_t hashes = fields.size() - 2 - kGrowingCount;
      part.pieces[kEnergiesOut].end = number(fields.size() - 2);
      part.pieces[kTrrOut].end = number(hashes - 2);
      part.pieces[kStretchesOut].end = number(hashes - 1);
      for (std::size_t at = 0; at < kGrowingCount; ++at) {
        part.pieces[at].sha256 = fields[hashes + at] == kNoHash ? "" : fields[hashes + at];
      }
    }
    if (gen == listing.valid && gen < done.size() && fields[1] == result_name(done[gen].result_key)) {
      ++listing.valid;
    } else if (!history.invalidated.contains(fields[1])) {
      throw Error(
          "{} lists generation {}, {}: the export is of another project, or newer than the backup that this "
          "server was restored from. {}",
          file.string(), gen,
          gen >= done.size() ? "which this server lacks" : "for which this server has another result",
          kExportElsewhere);
    }
  }
  return listing;
}

bool has_label(const fs::path& out) {
  return fs::exists(out / kExportLabelFile);
}

void require_own_export(ResultSource& source, const std::string& frames, const fs::path& out,
                        const std::function<bool(int, int)>& is_chosen) {
  const bool labelled = has_label(out);
  if (labelled) {
    require_own_label(source, frames, out / kExportLabelFile);
  }
  for (const auto& [run, run_folder] : numbered_entries(out, "run")) {
    for (const auto& [clone, folder] : numbered_entries(run_folder, "clone")) {
      if (labelled && fs::exists(folder / kPartsFile)) {
        if (is_chosen(run, clone)) {
          read_parts(folder, source.history(run, clone));
        }
        continue;
      }
      for (const fs::path& file :
           {path_of(kXtcOut, folder), path_of(kGlobalsOut, folder), path_of(kTrrOut, folder),
            path_of(kEnergiesOut, folder), folder / kPartsFile}) {
        require_no_unlisted(file, labelled ? kPartsFile : kExportLabelFile);
      }
    }
    for (const TopologyFormat& format : kTopologyFormats) {
      if (!labelled) {
        require_no_unlisted(run_folder / format.file, kExportLabelFile);
      }
    }
  }
}

void label_export(ResultSource& source, const std::string& frames, const fs::path& out) {
  if (!has_label(out)) {
    write_file_atomically(out / kExportLabelFile,
                          fmt::format("format = 2\nproject = {}\nidentity = {}\nframes = {}\n",
                                      source.project(), source.identity(), frames));
  }
}

}  // namespace pleat::server
