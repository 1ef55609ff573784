// The file that names a run's atoms, in either format.
#pragma once

#include <array>

#include "cif.h"
#include "pdb.h"

namespace pleat::server {

struct TopologyFormat {
  /// Its name among a run's stored inputs, and in an export.
  const char* file;
  decltype(&count_pdb_atoms) count_atoms;
  decltype(&select_pdb_atoms) select_atoms;
};

inline constexpr TopologyFormat kPdbTopology{"topology.pdb", count_pdb_atoms, select_pdb_atoms};
inline constexpr TopologyFormat kCifTopology{"topology.cif", count_cif_atoms, select_cif_atoms};
inline constexpr std::array kTopologyFormats{kPdbTopology, kCifTopology};

inline bool is_topology_file(std::string_view name) {
  return name == kPdbTopology.file || name == kCifTopology.file;
}

}  // namespace pleat::server
