// The folders of a project's runs, and the files in them that are no input of the simulation.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pleat/server/storage/site.h"

#include "formats/topology.h"

namespace pleat::server {

/// Says where in another run this one begins.
inline constexpr const char* kStartFile = "start.json";

/// Whether a file of that name, in any letter case, can be of use to a run.
bool is_run_file(const fs::path& name);
/// Its files and folders in natural order, but for the hidden ones.
std::vector<fs::path> visible_entries(const fs::path& folder);
/// `inputs` itself, or its folders in natural order.
std::vector<fs::path> run_folders(const fs::path& inputs, const Report& report);

/// Even if the path is "." or ends with a slash.
std::string folder_name(const fs::path& folder);
/// Its metadata.json on one line; empty if it has none.
std::string read_metadata(const fs::path& folder);

/// Finds each run's PDB or CIF file, in its own folder or else in the one around the runs.
class Topologies {
 public:
  explicit Topologies(const fs::path& shared_folder);

  /// The first with all the system's atoms, else the first: it may hold just the trajectory's. May be empty.
  fs::path find(const fs::path& folder, std::int64_t atoms, const Report& report);

 private:
  std::vector<fs::path> shared_;
  std::map<fs::path, std::int64_t> atoms_in_;
};

/// Puts it into the folder of a run's stored inputs.
void store_topology(const fs::path& file, const fs::path& folder);

}  // namespace pleat::server
