// The viewer files that a core leaves in its unit's folder. A core is not trusted: sizes are bounded, links
// are not followed, and what is returned has been checked.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace pleat::coreapi {

/// For one file. A v8 client reads no more of a whole unit, so stop there when sending every frame.
inline constexpr std::uint64_t kViewerBytes = 25'000'000;
inline constexpr std::size_t kViewerAtoms = 500'000;
inline constexpr int kViewerFrames = 10'000;

struct ViewerAtom {
  /// At most 8 printable ASCII characters, with no quote or backslash.
  std::string symbol;
  float charge = 0;
  float radius = 0;
  float mass = 0;
  int number = 0;
};

struct ViewerTopology {
  std::vector<ViewerAtom> atoms;
  /// Valid indices into `atoms`.
  std::vector<std::array<int, 2>> bonds;
};

/// One finite position for each atom, in nm.
using ViewerFrame = std::vector<std::array<float, 3>>;

/// Nothing if the core has not written it. Throws an Error if it is malformed or too large, as it may be for
/// a moment while another maker's core writes it.
std::optional<ViewerTopology> read_viewer_topology(const std::filesystem::path& unit_folder);
/// Likewise. Frames count from 0.
std::optional<ViewerFrame> read_viewer_frame(const std::filesystem::path& unit_folder, int number,
                                             std::size_t atoms);
/// Looks at a few names only. It can fall when a core goes back to a checkpoint.
int count_viewer_frames(const std::filesystem::path& unit_folder);

/// {"atoms":[["C",0,1.7,12.011,6],...],"bonds":[[0,1],...]}, which is valid Python too.
std::string to_json(const ViewerTopology& topology);
/// [[0.125,1.5,2],...]
std::string to_json(const ViewerFrame& frame);

}  // namespace pleat::coreapi
