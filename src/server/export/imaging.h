// Makes a frame's molecules whole, keeps a complex together, and puts it in the middle of the box.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/geometry.h"
#include "molecules.h"

namespace pleat::server {

class Imaging {
 public:
  /// `held` are the system's atoms that a frame has, ascending.
  Imaging(const Molecules& molecules, const std::vector<std::int64_t>& held);

  /// Moves each atom by whole box vectors, and then all alike.
  void apply(std::vector<Vec3>& positions, const Box& box) const;

 private:
  /// A molecule's places in the frame.
  using Group = std::vector<std::size_t>;

  void gather_complex(std::vector<Vec3>& positions, const Box& box) const;

  bool periodic_;
  /// An atom, and one a few bonds away that has been put in place before it.
  std::vector<std::pair<std::size_t, std::size_t>> links_;
  /// The largest first.
  std::vector<Group> groups_;
  /// How many of the first groups make up the complex.
  std::size_t complex_ = 0;
};

}  // namespace pleat::server
