// The complex is the largest molecule and those that are not far smaller. Each of them joins it at the image
// where it comes closest to one that is already there. Every other molecule, such as a ligand or a water,
// goes to the image that is nearest to the middle of the complex.
#include "imaging.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace pleat::server {
namespace {

Vec3 moved(const Vec3& from, const Vec3& by, double times = 1) {
  return {from[0] + times * by[0], from[1] + times * by[1], from[2] + times * by[2]};
}

/// What to add to `gap` to bring it within half of the box in each of x, y and z.
Vec3 shift_into_box(const Vec3& gap, const Box& box) {
  Vec3 shift{};
  for (const std::size_t axis : {2, 1, 0}) {
    shift = moved(shift, box[axis], -std::round((gap[axis] + shift[axis]) / box[axis][axis]));
  }
  return shift;
}

/// What to add to `gap` to make it shortest. In a slanted box that may be a neighbouring image.
Vec3 shift_to_nearest(const Vec3& gap, const Box& box) {
  const Vec3 inside = shift_into_box(gap, box);
  Vec3 best = inside;
  for (int image = 0; image < 27 && (box[1][0] != 0 || box[2][0] != 0 || box[2][1] != 0); ++image) {
    const std::array<int, 3> times{image % 3 - 1, image / 3 % 3 - 1, image / 9 - 1};
    const Vec3 shift = moved(moved(moved(inside, box[0], times[0]), box[1], times[1]), box[2], times[2]);
    best = squared_length(moved(gap, shift)) < squared_length(moved(gap, best)) ? shift : best;
  }
  return best;
}

Vec3 centroid(const std::vector<Vec3>& positions, std::span<const std::vector<std::size_t>> groups) {
  Vec3 sum{};
  double count = 0;
  for (const std::vector<std::size_t>& group : groups) {
    for (const std::size_t place : group) {
      sum = moved(sum, positions[place]);
      ++count;
    }
  }
  return moved({}, sum, 1 / count);
}

void shift_group(std::vector<Vec3>& positions, const std::vector<std::size_t>& group, const Vec3& shift) {
  for (const std::size_t place : group) {
    positions[place] = moved(positions[place], shift);
  }
}

struct Contact {
  double squared_distance = HUGE_VAL;
  Vec3 shift{};
};

/// The closest that `guest` comes to `host`, by a sample of their atoms, unless `best` is closer.
Contact closest_contact(const std::vector<Vec3>& positions, const std::vector<std::size_t>& guest,
                        const std::vector<std::size_t>& host, const Box& box, Contact best) {
  constexpr std::size_t kSample = 64;
  for (std::size_t i = 0; i < guest.size(); i += guest.size() / kSample + 1) {
    for (std::size_t j = 0; j < host.size(); j += host.size() / kSample + 1) {
      const Vec3 gap = moved(positions[guest[i]], positions[host[j]], -1);
      const Vec3 shift = shift_into_box(gap, box);
      if (const double squared = squared_length(moved(gap, shift)); squared < best.squared_distance) {
        best = {squared, shift};
      }
    }
  }
  return best;
}

}  // namespace

Imaging::Imaging(const Molecules& molecules, const std::vector<std::int64_t>& held)
    : periodic_(molecules.periodic) {
  // Atoms that are further apart than this may be so by half of the box.
  constexpr int kMostBonds = 8;
  constexpr std::size_t kMostInComplex = 32;
  constexpr std::size_t kFewestAtoms = 20;
  struct Anchor {
    std::size_t place = 0;
    int bonds = kMostBonds;
  };
  std::vector<Anchor> anchors;
  std::vector<std::pair<std::size_t, Group>> sized;
  for (const Molecule& molecule : molecules.all) {
    Group group;
    for (const auto& [atom, parent] : molecule.links) {
      anchors.resize(std::max<std::size_t>(anchors.size(), atom + 1));
      const Anchor above = parent < 0 ? Anchor() : anchors[parent];
      const auto found = std::ranges::lower_bound(held, atom);
      if (found == held.end() || *found != atom) {
        anchors[atom] = {above.place, above.bonds + 1};
        continue;
      }
      group.push_back(found - held.begin());
      anchors[atom] = {group.back(), 0};
      if (above.bonds < kMostBonds) {
        links_.emplace_back(group.back(), above.place);
      }
    }
    if (!group.empty()) {
      sized.emplace_back(molecule.is_water ? 0 : molecule.links.size(), std::move(group));
    }
  }
  std::ranges::sort(sized, [](const auto& one, const auto& other) {
    return std::tie(other.first, one.second) < std::tie(one.first, other.second);
  });
  for (auto& [atoms, group] : sized) {
    const bool is_large = atoms >= std::max(kFewestAtoms, sized.front().first / 10);
    complex_ += groups_.empty() || (is_large && complex_ < kMostInComplex) ? 1 : 0;
    groups_.push_back(std::move(group));
  }
}

void Imaging::gather_complex(std::vector<Vec3>& positions, const Box& box) const {
  struct Guest {
    const Group* group;
    Contact contact;
  };
  std::vector<Guest> guests;
  for (std::size_t i = 1; i < complex_; ++i) {
    guests.push_back({&groups_[i]});
  }
  for (const Group* latest = &groups_.front(); !guests.empty();) {
    for (Guest& guest : guests) {
      guest.contact = closest_contact(positions, *guest.group, *latest, box, guest.contact);
    }
    const auto closest = std::ranges::min_element(
        guests, {}, [](const Guest& guest) { return guest.contact.squared_distance; });
    shift_group(positions, *closest->group, closest->contact.shift);
    latest = closest->group;
    guests.erase(closest);
  }
}

void Imaging::apply(std::vector<Vec3>& positions, const Box& box) const {
  const std::span<const Group> groups(groups_);
  const bool wraps = periodic_ && volume_of(box) > 0;
  if (wraps) {
    for (const auto& [place, anchor] : links_) {
      positions[place] =
          moved(positions[place], shift_into_box(moved(positions[place], positions[anchor], -1), box));
    }
    gather_complex(positions, box);
  }
  const Vec3 middle = centroid(positions, groups.first(complex_));
  for (std::size_t i = complex_; wraps && i < groups.size(); ++i) {
    const Vec3 gap = moved(centroid(positions, groups.subspan(i, 1)), middle, -1);
    shift_group(positions, groups[i], shift_to_nearest(gap, box));
  }
  const Vec3 target = wraps ? moved({}, moved(moved(box[0], box[1]), box[2]), 0.5) : Vec3();
  for (Vec3& position : positions) {
    position = moved(position, moved(target, middle, -1));
  }
}

}  // namespace pleat::server
