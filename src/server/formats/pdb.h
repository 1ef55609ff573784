// The PDB file that names a run's atoms. Only its first model counts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::server {

inline constexpr std::uint64_t kMaxPdbBytes = 1 << 30;

/// Without a byte order mark, and with a line feed at the end of each line.
std::string plain_pdb(std::string pdb);

std::int64_t count_pdb_atoms(std::string_view pdb);

/// The box, the chosen atoms and the bonds among them. `indices` ascend from 0.
std::string select_pdb_atoms(std::string_view pdb, const std::vector<std::int64_t>& indices);

}  // namespace pleat::server
