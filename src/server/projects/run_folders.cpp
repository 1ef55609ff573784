#include "run_folders.h"

#include <algorithm>
#include <cctype>

#include "pleat/base/archive/compression.h"
#include "pleat/base/json.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr const char* kMetadataFile = "metadata.json";

/// Stops at a whole number past 64 bits, such as a seed of NumPy's, which the parser would round.
struct WholeNumberCheck : nlohmann::detail::json_sax_acceptor<Json> {
  static bool number_float(double /*value*/, const std::string& text) {
    return text.find_first_of(".eE") != std::string::npos;
  }
};

/// Orders RUN2 before RUN10.
std::string natural_key(const fs::path& path) {
  constexpr std::size_t kWidth = 20;
  std::string key;
  std::string digits;
  for (const char letter : path.filename().string() + '/') {
    if (std::isdigit(static_cast<unsigned char>(letter)) != 0) {
      digits += letter;
    } else {
      key += (digits.empty() ? "" : fmt::format("{:0>{}}", digits, kWidth)) + letter;
      digits.clear();
    }
  }
  return key + path.filename().string();
}

std::string bare_name(const fs::path& file) {
  return std::string(archive::without_compression_suffix(to_lower(file.filename().string())));
}

bool is_input_file(const fs::path& file) {
  const std::string name = bare_name(file);
  return name == "core.xml" || name == "system.xml" || name == "integrator.xml" || name == "state.xml" ||
         name == kStartFile;
}

bool holds_an_input(const fs::path& folder) {
  std::error_code unreadable;
  return std::ranges::any_of(fs::directory_iterator(folder, unreadable), is_input_file);
}

/// Null for any other file.
const TopologyFormat* topology_format(const fs::path& file) {
  const fs::path ending = fs::path(bare_name(file)).extension();
  if (ending == ".cif" || ending == ".pdbx" || ending == ".mmcif") {
    return &kCifTopology;
  }
  return ending == ".pdb" ? &kPdbTopology : nullptr;
}

/// PDB files first.
std::vector<fs::path> topologies_in(const fs::path& folder) {
  std::vector<fs::path> files = fs::is_directory(folder) ? visible_entries(folder) : std::vector<fs::path>();
  std::erase_if(
      files, [](const fs::path& file) { return topology_format(file) == nullptr || fs::is_directory(file); });
  std::ranges::sort(files, {}, [](const fs::path& file) {
    return std::pair(topology_format(file) != &kPdbTopology, file);
  });
  return files;
}

std::string read_topology(const fs::path& file) {
  return plain_pdb(unitfile::read_input(file, kMaxPdbBytes));
}

}  // namespace

bool is_run_file(const fs::path& name) {
  return is_input_file(name) || bare_name(name) == kMetadataFile || topology_format(name) != nullptr;
}

std::vector<fs::path> visible_entries(const fs::path& folder) {
  std::map<std::string, fs::path> sorted;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    // The second is what macOS adds to a zip archive.
    if (const std::string name = entry.path().filename(); !name.starts_with('.') && name != "__MACOSX") {
      sorted[natural_key(entry.path())] = entry.path();
    }
  }
  std::vector<fs::path> entries;
  entries.reserve(sorted.size());
  for (auto& [key, path] : sorted) {
    entries.push_back(std::move(path));
  }
  return entries;
}

std::vector<fs::path> run_folders(const fs::path& inputs, const Report& report) {
  std::vector<fs::path> folders =
      fs::is_directory(inputs) ? visible_entries(inputs) : std::vector<fs::path>();
  std::erase_if(folders, [](const fs::path& entry) { return !fs::is_directory(entry); });
  if (!folders.empty() && !holds_an_input(inputs)) {
    return folders;
  }
  std::erase_if(folders, [](const fs::path& folder) { return !holds_an_input(folder); });
  if (!folders.empty()) {
    report(fmt::format(
        "Warning: {} has XML files of its own, so it is the only run, and {}{} left out. For several runs, "
        "keep the XML files only in the runs' folders",
        inputs.string(), folders.front().string(),
        folders.size() == 1 ? " is" : fmt::format(" and {} more are", folders.size() - 1)));
  }
  return {inputs};
}

std::string folder_name(const fs::path& folder) {
  return (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
}

std::string read_metadata(const fs::path& folder) {
  constexpr std::uint64_t kMostBytes = 64 << 10;
  const fs::path file = unitfile::find_input(folder, kMetadataFile);
  if (file.empty()) {
    return "";
  }
  const std::string text = unitfile::read_input(file, kMostBytes);
  const Json metadata = parse_json(text, file.string());
  if (WholeNumberCheck check; !Json::sax_parse(text, &check)) {
    throw Error("{} has a whole number that does not fit in 64 bits, and would be rounded. Put it in quotes",
                file.string());
  }
  return dump_json(metadata);
}

Topologies::Topologies(const fs::path& shared_folder) : shared_(topologies_in(shared_folder)) {}

fs::path Topologies::find(const fs::path& folder, std::int64_t atoms, const Report& report) {
  std::vector<fs::path> files = topologies_in(folder);
  files.insert(files.end(), shared_.begin(), shared_.end());
  for (const fs::path& file : files) {
    if (!atoms_in_.contains(file)) {
      atoms_in_[file] = topology_format(file)->count_atoms(read_topology(file));
    }
    if (atoms_in_[file] == atoms) {
      return file;
    }
  }
  if (files.empty()) {
    return {};
  }
  report(
      fmt::format("Warning: {} does not have the system's {} atoms, so it is exported only if it has exactly "
                  "those of the trajectory",
                  files.front().string(), atoms));
  return files.front();
}

void store_topology(const fs::path& file, const fs::path& folder) {
  OutputFile(folder / topology_format(file)->file).write(read_topology(file));
}

}  // namespace pleat::server
