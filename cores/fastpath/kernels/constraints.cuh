// Solves all constraints of a group at once, by Newton's method. For water this finds what SETTLE finds.
//
// Most cards are slow at double precision, so the linear systems are solved in single. In mixed precision the
// error that this leaves is then measured in double, and solved for again, which leaves about 1e-13.
#pragma once

#include "common.cuh"

namespace pleat::fast {

/// Two atoms of a group.
struct Link {
  int first, second;
};

template <typename Shape>
class Constraints {
 public:
  static constexpr int kCount = Shape::kConstraints;
  using Positions = Double3[Shape::kAtoms];
  using Velocities = Vector<Mixed>[Shape::kAtoms];

  /// The squared lengths lie `kWarp` apart, and so do the anchors when they are stored.
  __forceinline__ explicit Constraints(const double* squared_lengths) {
    each([&](auto link) { squared_lengths_[link] = squared_lengths[link * kWarp]; });
  }

  Mixed& inverse_mass(int atom) { return inverse_masses_[atom]; }
  Mixed inverse_mass(int atom) const { return inverse_masses_[atom]; }

  /// Constraint forces act along the anchors: the bonds as they were when they last had their lengths.
  __forceinline__ void set_anchors(const Positions& positions) {
    each([&](auto link) { anchors_[link] = convert<Mixed>(across(link, positions)); });
  }
  __forceinline__ void load_anchors(const Double3* stored) {
    each([&](auto link) { anchors_[link] = convert<Mixed>(stored[link * kWarp]); });
  }
  __forceinline__ void store_anchors(Double3* stored) const {
    each([&](auto link) { stored[link * kWarp] = convert<double>(anchors_[link]); });
  }

  __forceinline__ void apply_to_velocities(Velocities& velocities) const {
    Float3 anchors[kRoom];
    each([&](auto link) { anchors[link] = convert<float>(anchors_[link]); });
    const System system(*this, anchors, anchors);
    unrolled<kIsMixed ? 2 : 1>([&](auto /*round*/) {
      float impulses[kRoom];
      each([&](auto link) {
        impulses[link] = static_cast<float>(-dot(anchors_[link], across(link, velocities)));
      });
      system.solve(impulses);
      push(impulses, anchors_, velocities);
    });
  }

  /// Adds `rate` times the correction to the velocities. False if there is no solution nearby.
  __forceinline__ bool apply_to_positions(Positions& positions, Velocities& velocities, Mixed rate) {
    constexpr int kMostIterations = 25;
    Float3 anchors[kRoom];
    Float3 starts[kRoom];
    Float3 bonds[kRoom];
    float shifts[kRoom] = {};
    each([&](auto link) {
      anchors[link] = convert<float>(anchors_[link]);
      bonds[link] = starts[link] = convert<float>(across(link, positions));
    });
    bool settled = kCount == 0;
    System system;
    for (int iteration = 0; iteration < kMostIterations && !settled; ++iteration) {
      float errors[kRoom];
      settled = true;
      each([&](auto link) {
        const auto wanted = static_cast<float>(squared_lengths_[link]);
        errors[link] = (wanted - dot(bonds[link], bonds[link])) / 2;
        settled &= fabsf(errors[link]) < 1e-5F * wanted;
      });
      system = System(*this, bonds, anchors);
      system.solve(errors);
      each([&](auto link) { shifts[link] += errors[link]; });
      Float3 moves[Shape::kAtoms] = {};
      push(shifts, anchors, moves);
      each([&](auto link) { bonds[link] = starts[link] + across(link, moves); });
    }
    move(shifts, positions, velocities, rate);
    if constexpr (kIsMixed) {
      each([&](auto link) {
        const Double3 bond = across(link, positions);
        shifts[link] = static_cast<float>(squared_lengths_[link] - dot(bond, bond)) / 2;
      });
      system.solve(shifts);
      move(shifts, positions, velocities, rate);
    }
    set_anchors(positions);
    return settled;
  }

 private:
  static constexpr int kRoom = kCount > 0 ? kCount : 1;
  static constexpr bool kIsMixed = sizeof(Mixed) == sizeof(double);

  template <typename Body>
  static __forceinline__ void each(const Body& body) {
    unrolled<kCount>(body);
  }

  template <int kLink, typename Real>
  static __forceinline__ Vector<Real> across(Index<kLink> /*link*/,
                                             const Vector<Real> (&of_atoms)[Shape::kAtoms]) {
    constexpr Link kEnds = Shape::link(kLink);
    return of_atoms[kEnds.first] - of_atoms[kEnds.second];
  }

  /// How an impulse along each anchor changes each bond's length, factored.
  class System {
   public:
    System() = default;

    __forceinline__ System(const Constraints& owner, const Float3 (&bonds)[kRoom],
                           const Float3 (&anchors)[kRoom]) {
      each([&](auto row) {
        constexpr int kRow = row;
        each([&](auto column) {
          constexpr Link kOwn = Shape::link(kRow);
          constexpr Link kOther = Shape::link(column);
          constexpr int kAtFirst = (kOwn.first == kOther.first) - (kOwn.first == kOther.second);
          constexpr int kAtSecond = (kOwn.second == kOther.second) - (kOwn.second == kOther.first);
          const auto share = [&](int sign, int atom) {
            return sign == 0 ? 0 : static_cast<float>(sign) * static_cast<float>(owner.inverse_masses_[atom]);
          };
          factors_[kRow][column] = (share(kAtFirst, kOwn.first) + share(kAtSecond, kOwn.second)) *
                                   dot(bonds[kRow], anchors[column]);
        });
      });
      each([&](auto pivot) {
        constexpr int kPivot = pivot;
        factors_[kPivot][kPivot] = __fdividef(1, factors_[kPivot][kPivot]);
        unrolled<kCount, kPivot + 1>([&](auto row) {
          const float ratio = factors_[row][kPivot] *= factors_[kPivot][kPivot];
          unrolled<kCount, kPivot + 1>(
              [&](auto column) { factors_[row][column] -= ratio * factors_[kPivot][column]; });
        });
      });
    }

    __forceinline__ void solve(float (&values)[kRoom]) const {
      each([&](auto row) {
        constexpr int kRow = row;
        unrolled<kRow>([&](auto column) { values[kRow] -= factors_[kRow][column] * values[column]; });
      });
      each([&](auto step) {
        constexpr int kRow = kCount - 1 - step;
        unrolled<kCount, kRow + 1>(
            [&](auto column) { values[kRow] -= factors_[kRow][column] * values[column]; });
        values[kRow] *= factors_[kRow][kRow];
      });
    }

   private:
    float factors_[kRoom][kRoom];
  };

  template <typename Real>
  __forceinline__ void push(const float (&impulses)[kRoom], const Vector<Real> (&along)[kRoom],
                            Vector<Real> (&of_atoms)[Shape::kAtoms]) const {
    each([&](auto link) {
      constexpr Link kEnds = Shape::link(link);
      const auto impulse = static_cast<Real>(impulses[link]);
      of_atoms[kEnds.first] += along[link] * (impulse * static_cast<Real>(inverse_masses_[kEnds.first]));
      of_atoms[kEnds.second] -= along[link] * (impulse * static_cast<Real>(inverse_masses_[kEnds.second]));
    });
  }

  __forceinline__ void move(const float (&shifts)[kRoom], Positions& positions, Velocities& velocities,
                            Mixed rate) const {
    Vector<Mixed> moves[Shape::kAtoms] = {};
    push(shifts, anchors_, moves);
    unrolled<(kCount > 0 ? Shape::kMoving : 0)>([&](auto atom) {
      positions[atom] += convert<double>(moves[atom]);
      velocities[atom] += moves[atom] * rate;
    });
  }

  Mixed inverse_masses_[Shape::kAtoms];
  double squared_lengths_[kRoom];
  Vector<Mixed> anchors_[kRoom];
};

}  // namespace pleat::fast
