// The kinds of bonded term. Each has `evaluate`, which adds the term's forces and returns its energy.
#pragma once

#include "ewald.cuh"
#include "forces.cuh"
#include "geometry.cuh"
#include "offsets.cuh"

namespace pleat::fast {

/// A patch's atoms. A position is the sum of two floats, so that short distances are precise without the
/// double-precision arithmetic that most cards are slow at.
struct PatchMemory {
  Float3 high[kPatchAtoms];
  Float3 low[kPatchAtoms];
  Vector<int> forces[kPatchAtoms];
  int slots[kPatchAtoms];
};

/// One lane's term. Its words hold the places of its atoms in the patch, four to a word, and then its
/// parameters.
template <int kAtoms, bool kPeriodic>
class Term {
 public:
  __forceinline__ Term(const Arrays& arrays, PatchMemory& memory, const unsigned* words)
      : arrays_(arrays), memory_(memory), words_(words) {
    unrolled<kAtomWords>([&](auto word) { places_[word] = words[word * kWarp]; });
  }

  const Box& box() const { return arrays_.control->box; }
  float parameter(int index) const { return __uint_as_float(words_[(kAtomWords + index) * kWarp]); }
  int integer(int index) const { return static_cast<int>(words_[(kAtomWords + index) * kWarp]); }
  const float* table(int index) const { return arrays_.term_tables + integer(index); }
  DerivativeSums derivatives() const { return {arrays_.derivatives}; }
  float charge(int atom) const { return arrays_.sorted[memory_.slots[place(atom)]].charge; }
  Offset with_offsets(int index) const {
    return fast::with_offsets(arrays_, {integer(index), integer(index + 1)});
  }

  __forceinline__ Double3 position(int atom) const {
    return convert<double>(memory_.high[place(atom)]) + convert<double>(memory_.low[place(atom)]);
  }

  /// From one atom to the next.
  __forceinline__ Float3 link(int from) const {
    if constexpr (kPeriodic) {
      return convert<float>(nearest_image(box(), position(from + 1) - position(from)));
    }
    return (memory_.high[place(from + 1)] - memory_.high[place(from)]) +
           (memory_.low[place(from + 1)] - memory_.low[place(from)]);
  }

  __forceinline__ void add(int atom, const Float3& force) const {
    if (is_ordinary(force)) {
      const Vector<int> steps = to_steps(force);
      unrolled<3>([&](auto axis) {
        atomicAdd(&component<axis>(memory_.forces[place(atom)]), component<axis>(steps));
      });
    } else {
      add_large_force(arrays_, memory_.slots[place(atom)], force);
    }
  }

  /// `slope` is the energy's derivative by the quantity whose gradients these are.
  template <int kFirst = 0, int kPoints>
  __forceinline__ void add(const Float3 (&gradients)[kPoints], float slope) const {
    unrolled<kPoints>([&](auto point) { add(kFirst + point, gradients[point] * -slope); });
  }

 private:
  static constexpr int kAtomWords = (kAtoms + 3) / 4;

  __forceinline__ int place(int atom) const {
    return static_cast<int>(places_[atom / 4] >> (atom % 4 * 8) & 255);
  }

  const Arrays& arrays_;
  PatchMemory& memory_;
  const unsigned* words_;
  unsigned places_[kAtomWords];
};

/// One that takes two words.
template <typename Source>
__forceinline__ double double_parameter(const Source& term, int index) {
  return __hiloint2double(term.integer(2 * index + 1), term.integer(2 * index));
}

/// The parameters are the ideal value and the force constant.
struct Harmonic {
  template <typename Source>
  static __forceinline__ float energy(float value, const Source& term, const Values& /*globals*/,
                                      float& slope) {
    const float strain = value - term.parameter(0);
    slope = term.parameter(1) * strain;
    return slope * strain / 2;
  }
};

/// A formula of one distance, angle or dihedral.
template <int kAtoms, typename Formula, bool kPeriodic>
struct Internal {
  using Source = Term<kAtoms, kPeriodic>;

  static __forceinline__ float evaluate(const Source& term, const Values& globals) {
    const auto measured = measure_chain<kAtoms>([&](int from) { return term.link(from); });
    float slope = 0;
    const float energy = Formula::energy(measured.value, term, globals, slope);
    term.add(measured.gradients, slope);
    return energy;
  }
};

/// A formula of the atoms' coordinates.
template <int kAtoms, typename Formula>
struct Cartesian {
  using Source = Term<kAtoms, false>;

  static __forceinline__ float evaluate(const Source& term, const Values& globals) {
    Double3 points[kAtoms];
    Double3 gradients[kAtoms];
    unrolled<kAtoms>([&](auto atom) { points[atom] = term.position(atom); });
    const double energy = Formula::energy(points, term, globals, gradients);
    unrolled<kAtoms>([&](auto atom) { term.add(atom, -convert<float>(gradients[atom])); });
    return static_cast<float>(energy);
  }
};

/// All periodic or Ryckaert-Bellemans terms of one dihedral, as a Fourier series. The parameters are its
/// table and its order. The table holds the weights of the cosine and the sine of each multiple, from the
/// first.
template <bool kPeriodic>
struct Torsion {
  using Source = Term<4, kPeriodic>;

  static __forceinline__ float evaluate(const Source& term, const Values& /*globals*/) {
    const Dihedral<float> dihedral(term.link(0), term.link(1), term.link(2));
    const float* weights = term.table(0);
    float cosine = 1;
    float sine = 0;
    float energy = 0;
    float slope = 0;
    for (int multiple = 1, order = term.integer(1); multiple <= order; ++multiple, weights += 2) {
      const float next_cosine = cosine * dihedral.cosine - sine * dihedral.sine;
      sine = sine * dihedral.cosine + cosine * dihedral.sine;
      cosine = next_cosine;
      energy += weights[0] * cosine + weights[1] * sine;
      slope += static_cast<float>(multiple) * (weights[1] * cosine - weights[0] * sine);
    }
    term.add(dihedral.gradients, slope);
    return energy;
  }
};

/// CMAP. The parameters are the map's table and its size. The table holds a bicubic polynomial for each tile.
template <bool kPeriodic>
struct TorsionPair {
  using Source = Term<8, kPeriodic>;

  static __forceinline__ float evaluate(const Source& term, const Values& /*globals*/) {
    const int size = term.integer(1);
    const float tiles_in_radian = static_cast<float>(size) * static_cast<float>(1 / (2 * kPi));
    const auto locate = [&](float angle, float& within) {
      const float tiles = angle * tiles_in_radian;
      within = tiles - floorf(tiles);
      return modulo(static_cast<int>(floorf(tiles)), size);
    };
    const Measure<float, 4> phi = measure(term.link(0), term.link(1), term.link(2));
    const Measure<float, 4> psi = measure(term.link(4), term.link(5), term.link(6));
    float s = 0;
    float t = 0;
    const float* tile = term.table(0) + 16 * (locate(phi.value, s) + size * locate(psi.value, t));
    float energy = 0;
    float by_s = 0;
    float by_t = 0;
    for (int order = 3; order >= 0; --order) {
      const float* cubic = tile + 4 * order;
      by_s = by_s * s + energy;
      energy = energy * s + cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]));
      by_t = by_t * s + cubic[1] + t * (2 * cubic[2] + t * 3 * cubic[3]);
    }
    term.template add<0>(phi.gradients, by_s * tiles_in_radian);
    term.template add<4>(psi.gradients, by_t * tiles_in_radian);
    return energy;
  }
};

/// Two atoms that the pair kernel ignores.
class IgnoredPair {
 public:
  /// Takes back what PME's grid gave to the pair, apart from `kGridEnergyAtZero`.
  __forceinline__ IgnoredPair(const Float3& apart, float own_charges)
      : apart_(apart), inverse_r_(rsqrtf(dot(apart, apart))) {
    const float r_squared = dot(apart, apart);
    energy_ = grid_energy(r_squared);
    repulsion_ = grid_force(r_squared);
    if (r_squared > kCutoffSquared) {
      const float scaled_r = static_cast<float>(kAlpha) * r_squared * inverse_r_;
      const float whole = erff(scaled_r) * inverse_r_;
      energy_ = whole - kGridEnergyAtZero;
      repulsion_ = (whole - kGridEnergyAtZero * expf(-scaled_r * scaled_r)) * inverse_r_ * inverse_r_;
    }
    energy_ *= -own_charges;
    repulsion_ *= -own_charges;
  }

  __forceinline__ void interact(float charges, float sigma, float four_epsilon) {
    const float coulomb = charges * inverse_r_;
    const float sixth = power<6>(sigma * inverse_r_);
    energy_ += coulomb + four_epsilon * sixth * (sixth - 1);
    repulsion_ += (coulomb + four_epsilon * sixth * (12 * sixth - 6)) * inverse_r_ * inverse_r_;
  }

  /// Returns the energy.
  template <typename Source>
  __forceinline__ float add_forces(const Source& term) const {
    term.add(0, apart_ * -repulsion_);
    term.add(1, apart_ * repulsion_);
    return energy_;
  }

 private:
  Float3 apart_;
  float inverse_r_, energy_, repulsion_;
};

/// The parameters are the product of the atoms' own charges and, with `kInteracts`, the exception's product
/// of charges, sigma and 4 epsilon. The host adds the constant part of the energy.
template <bool kInteracts, bool kPeriodic>
struct Exception {
  using Source = Term<2, kPeriodic>;

  static __forceinline__ float evaluate(const Source& term, const Values& /*globals*/) {
    IgnoredPair pair(term.link(0), term.parameter(0));
    if constexpr (kInteracts) {
      pair.interact(term.parameter(1), term.parameter(2), term.parameter(3));
    }
    return pair.add_forces(term);
  }
};

/// One that has offsets, or whose atoms have. The parameters are their range.
template <bool kPeriodic>
struct OffsetException {
  using Source = Term<2, kPeriodic>;

  static __forceinline__ float evaluate(const Source& term, const Values& /*globals*/) {
    const float own_charges = term.charge(0) * term.charge(1);
    IgnoredPair pair(term.link(0), own_charges);
    if (const Offset now = term.with_offsets(0); now.charge != 0 || now.epsilon != 0) {
      pair.interact(static_cast<float>(now.charge), static_cast<float>(now.sigma),
                    4 * static_cast<float>(now.epsilon));
    }
    return pair.add_forces(term) - own_charges * kGridEnergyAtZero;
  }
};

}  // namespace pleat::fast
