// A system's molecules, from the bonds in its system.xml.
#pragma once

#include <cstdint>
#include <vector>

#include "pleat/base/archive/tar.h"

namespace pleat::server {

struct Molecule {
  struct Link {
    std::int64_t atom = 0;
    /// An atom that it is bonded to, which comes earlier here. The first has -1.
    std::int64_t parent = -1;
  };

  std::vector<Link> links;
  bool is_water = false;
};

struct Molecules {
  std::vector<Molecule> all;
  bool periodic = false;

  /// The atoms of all but water, ascending.
  std::vector<std::int64_t> solute() const;
};

Molecules read_molecules(const archive::Member& system);

}  // namespace pleat::server
