#include "viewer.h"

#include <array>
#include <cmath>

#include "process/core_log.h"

namespace pleat::core {
namespace {

using OpenMM::Vec3;

/// A v8 client stops reading a unit's viewer files here.
constexpr std::int64_t kBudgetBytes = 25'000'000;
constexpr std::int64_t kFrameBytesPerAtom = 23;
constexpr std::int64_t kTopologyBytesPerAtom = 40;

std::int64_t affordable_interval(const unitfile::Settings& settings, std::int64_t atoms) {
  if (settings.viewer_interval == 0 || atoms == 0) {
    return 0;
  }
  // One frame is the one at step 0.
  const std::int64_t frames = (kBudgetBytes / atoms - kTopologyBytesPerAtom) / kFrameBytesPerAtom - 1;
  if (frames < 1) {
    return frames == 0 ? settings.steps + 1 : 0;
  }
  const std::int64_t wanted = settings.steps / settings.viewer_interval;
  return settings.viewer_interval * std::max<std::int64_t>(1, (wanted + frames - 1) / frames);
}

Vec3 centre_of(const OpenMM::State& state, const std::vector<int>& molecule) {
  Vec3 centre;
  for (const int atom : molecule) {
    centre += state.getPositions()[atom] / static_cast<double>(molecule.size());
  }
  return centre;
}

/// The whole box lengths by which `point` has drifted from its image nearest to `anchor`, or to the middle of
/// the box.
Vec3 drift(const OpenMM::State& state, const Vec3& point, const std::optional<Vec3>& anchor) {
  std::array<Vec3, 3> box;
  state.getPeriodicBoxVectors(box[0], box[1], box[2]);
  const Vec3 offset = point - anchor.value_or(Vec3(box[0][0], box[1][1], box[2][2]) / 2);
  Vec3 shift;
  for (int axis = 2; axis >= 0; --axis) {
    shift += box[axis] * std::round((offset - shift)[axis] / box[axis][axis]);
  }
  return shift;
}

void append_item(std::string& list, const std::string& item) {
  list += list.empty() ? "" : ",";
  list += item;
}

}  // namespace

Viewer::Viewer(fs::path folder, const Topology& topology, bool periodic, const unitfile::Settings& settings,
               std::int64_t start_step)
    : folder_(std::move(folder)), periodic_(periodic) {
  std::int64_t atoms = 0;
  for (std::vector<int> molecule : topology.molecules) {
    if (topology.mass_of(molecule) >= settings.viewer_min_mass) {
      std::erase_if(molecule, [&](int atom) { return topology.masses[atom] == 0; });
      atoms += std::ssize(molecule);
      molecules_.push_back(std::move(molecule));
    }
  }
  interval_ = affordable_interval(settings, atoms);
  if (interval_ == 0) {
    return;
  }
  write_topology(topology);
  // Frames count from 0 without gaps, even if another client made the first steps.
  while (start_step > 0 && next_frame_ <= start_step / interval_ && fs::exists(frame_file(next_frame_))) {
    ++next_frame_;
  }
  std::error_code held;
  for (std::int64_t later = next_frame_; fs::remove(frame_file(later), held); ++later) {
  }
}

void Viewer::write_topology(const Topology& topology) const {
  std::vector<int> shown_as(topology.masses.size(), -1);
  std::string atoms;
  int count = 0;
  for (const std::vector<int>& molecule : molecules_) {
    for (const int atom : molecule) {
      shown_as[atom] = count++;
      const Element& element = topology.elements[atom];
      append_item(atoms, fmt::format("[\"{}\",0,{},{:.3f},{}]", element.symbol, element.radius,
                                     topology.masses[atom], element.number));
    }
  }
  std::string bonds;
  for (const auto& [first, second] : topology.bonds) {
    if (shown_as[first] >= 0 && shown_as[second] >= 0) {
      append_item(bonds, fmt::format("[{},{}]", shown_as[first], shown_as[second]));
    }
  }
  show_to_monitors(folder_ / "viewerTop.json",
                   fmt::format("{{\"atoms\":[{}],\"bonds\":[{}]}}\n", atoms, bonds));
}

void Viewer::add_frame(const OpenMM::State& state) {
  // The others gather round the largest molecule, so that a complex is not torn apart at a face of the box.
  const Vec3 largest = centre_of(
      state, *std::ranges::max_element(molecules_, {}, [](const auto& atoms) { return atoms.size(); }));
  const Vec3 anchor = largest - drift(state, largest, std::nullopt);
  std::string positions;
  for (const std::vector<int>& molecule : molecules_) {
    const Vec3 shift = periodic_ ? drift(state, centre_of(state, molecule), anchor) : Vec3();
    for (const int atom : molecule) {
      const Vec3 position = state.getPositions()[atom] - shift;
      append_item(positions, fmt::format("[{:.3f},{:.3f},{:.3f}]", position[0], position[1], position[2]));
    }
  }
  show_to_monitors(frame_file(next_frame_++), "[" + positions + "]\n");
}

fs::path Viewer::frame_file(std::int64_t number) const {
  return folder_ / fmt::format("viewerFrame{}.json", number);
}

}  // namespace pleat::core
