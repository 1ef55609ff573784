// An export may be the last copy of its frames, so nothing in the folder is touched unless the server's
// records account for it. A folder without a label is judged by its parts.csv files alone.
#include "export_folder.h"

#include <map>

#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"
#include "pleat/unitfile/result.h"

#include "pdb.h"

namespace pleat::server {
namespace {

constexpr const char* kExportLabelFile = "export.conf";
/// Only these are read back. Rows are written afresh from the server's records, so more columns may follow.
constexpr std::string_view kPartsLeadingColumns = "gen,result,first_frame,frames,xtc_bytes,globals_bytes,";
constexpr const char* kExportElsewhere = "Nothing was changed. Export to another folder with --out";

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

constexpr const char* kProvenanceColumns = "finished,core,platform,precision,ns_per_day,device,user,team";

std::string provenance_fields(const Provenance& made) {
  return fmt::format("{},{},{},{},{:.6g},{},{},{}", format_iso(made.time), csv_field(made.core),
                     csv_field(made.platform), csv_field(made.precision), made.ns_per_day,
                     csv_field(made.device), csv_field(made.donor), made.team);
}

/// Tells apart projects of one number, and survives a restore. Hashed, since the salt gives the units' seeds.
std::string export_identity(const Project& project) {
  return to_hex(crypto::sha256("export " + project.salt).substr(0, 16));
}

void require_own_label(const Project& project, const fs::path& file) {
  std::map<std::string, std::string> label;
  for (const std::string& line : split(read_file(file), "\r\n")) {
    if (const std::vector<std::string> words = split(line, " ="); words.size() == 2) {
      label[words[0]] = words[1];
    }
  }
  if (label["format"] != "1") {
    throw Error(
        "{} has a format that this version of Pleat cannot read. Upgrade Pleat, or choose another --out",
        file.string());
  }
  if (label["identity"] != export_identity(project)) {
    throw Error("{} holds the export of {}project {}. {}", file.parent_path().string(),
                label["project"] == std::to_string(project.id) ? "another " : "",
                printable(label["project"], 20), kExportElsewhere);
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

/// An export writes a parts.csv before any other file, so this one is not what a killed export left.
void require_no_unlisted(const fs::path& file) {
  if (fs::is_regular_file(file) && fs::file_size(file) > 0) {
    throw Error(
        "{} would be replaced, and no {} says where it came from. Move it away, or choose another --out",
        file.string(), kPartsFile);
  }
}

}  // namespace

std::string parts_header() {
  return fmt::format("{}{}\n", kPartsLeadingColumns, kProvenanceColumns);
}

std::string parts_row(const Unit& unit, const PartExtent& extent) {
  return fmt::format("{},{},{},{},{},{},{}\n", unit.gen, result_name(unit), extent.first_frame, extent.frames,
                     extent.xtc_bytes, extent.globals_bytes, provenance_fields(unit.made));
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
      // Format 2 did not record who made a checkpoint, nor at which step.
      const std::string after =
          node || leg.previous_key.empty() ? std::to_string(start + (node ? node.mapped()->step : 0)) : "";
      rows.insert(
          0, fmt::format("{},{},{},{}\n", unit.gen, after, start + leg.step, provenance_fields(leg.made)));
    }
    text += rows;
  }
  return text.empty() ? text : fmt::format("gen,after_step,last_step,{}\n{}", kProvenanceColumns, text);
}

std::string kept_stretches(const fs::path& clone_folder, std::size_t gens) {
  std::string text = "gen,after_step,last_step,kernels,platform,precision\n";
  const fs::path file = clone_folder / kStretchTableFile;
  for (const std::string& line : split(fs::exists(file) ? read_file(file, limits::kGiB) : "", "\r\n")) {
    if (parse_number<std::size_t>(line.substr(0, line.find(','))).value_or(gens) < gens) {
      text += line + '\n';
    }
  }
  return text;
}

std::string stretch_rows(const Unit& unit, const fs::path& result_folder, std::int64_t unit_steps) {
  const fs::path file = result_folder / unitfile::kStretchesFile;
  if (!fs::is_regular_file(file) || fs::file_size(file) > limits::kMiB) {
    return "";
  }
  // A volunteer's machine wrote it. Going backwards, each stretch ends where the one after it began.
  const std::vector<std::string> lines = split(read_file(file), "\r\n");
  const std::int64_t start = unit.gen * unit_steps;
  std::int64_t last = unit_steps;
  std::string rows;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    const std::vector<std::string> fields = split(*line, ",");
    const std::int64_t after = fields.size() < 4 ? -1 : parse_number<std::int64_t>(fields[0]).value_or(-1);
    if (after >= 0 && after < last) {
      const auto field = [&](int index) { return csv_field(printable(fields[index], 20)); };
      rows.insert(0, fmt::format("{},{},{},{},{},{}\n", unit.gen, start + after, start + last, field(1),
                                 field(2), field(3)));
      last = after;
    }
  }
  return rows;
}

std::vector<PartExtent> read_parts(const fs::path& clone_folder, const std::vector<Unit>& done) {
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
  std::vector<PartExtent> parts;
  for (std::size_t gen = 0; gen + 1 < lines.size(); ++gen) {
    const std::vector<std::string> fields = split(lines[gen + 1], ",");
    const auto number = [&](std::size_t at) {
      const auto value = at < fields.size() ? parse_number<std::uint64_t>(fields[at]) : std::nullopt;
      return value ? *value : throw damaged(gen + 2);
    };
    parts.push_back({number(2), number(3), number(4), number(5)});
    if (gen >= done.size() || fields[1] != result_name(done[gen])) {
      throw Error(
          "{} lists generation {}, {}: the export is of another project, or newer than the backup that this "
          "server was restored from. {}",
          file.string(), gen,
          gen >= done.size() ? "which this server lacks" : "for which this server has another result",
          kExportElsewhere);
    }
  }
  return parts;
}

void require_own_export(Site& site, const Project& project, const fs::path& out) {
  const bool labelled = fs::exists(out / kExportLabelFile);
  if (labelled) {
    require_own_label(project, out / kExportLabelFile);
  }
  for (const auto& [run, run_folder] : numbered_entries(out, "run")) {
    bool any_list = false;
    for (const auto& [clone, folder] : numbered_entries(run_folder, "clone")) {
      if (fs::exists(folder / kPartsFile)) {
        read_parts(folder, site.database.done_units(project.id, run, clone));
        any_list = true;
      } else {
        require_no_unlisted(folder.string() + ".xtc");
        require_no_unlisted(folder / kGlobalsFile);
      }
    }
    if (!labelled && !any_list) {
      require_no_unlisted(run_folder / kTopologyFile);
    }
  }
}

void label_export(const Project& project, const fs::path& out) {
  if (!fs::exists(out / kExportLabelFile)) {
    write_file_atomically(out / kExportLabelFile, fmt::format("format = 1\nproject = {}\nidentity = {}\n",
                                                              project.id, export_identity(project)));
  }
}

}  // namespace pleat::server
