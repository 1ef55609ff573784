// The PDBx/mmCIF file that names a run's atoms. The calls are those of pdb.h.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::server {

std::int64_t count_cif_atoms(std::string_view cif);
/// Only rows of atom_site are left out. Readers skip a bond to an atom that is not there.
std::string select_cif_atoms(std::string_view cif, const std::vector<std::int64_t>& indices);

}  // namespace pleat::server
