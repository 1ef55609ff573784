// The data that the host and the kernels share. NVRTC compiles this too, and has no standard library.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#endif

namespace pleat::fast {

constexpr int kWarp = 32;
/// Neighbouring atoms that share one list of partners.
constexpr int kClusterSize = 8;
/// An entry of a list holds a slot in these bits, and above them one bit for each atom of the cluster that
/// must ignore it.
constexpr int kSlotBits = 24;
/// A list is ordered by shells of distance, so that a step can stop at the last one that matters to it.
constexpr int kShells = 4;
/// The entries that the pair kernel reads at once. A list is filled up to a multiple of it.
constexpr int kListStride = 2 * kWarp;
constexpr int kSplineOrder = 5;
/// The sizes of a block that works on a plane of PME's grid.
constexpr int kLeastPlaneThreads = 512;
constexpr int kMostPlaneThreads = 1024;
/// The threads of a block of the bonded kernel, and the most atoms that its terms may touch.
constexpr int kPatchAtoms = 256;
constexpr int kMaxValues = 24;
constexpr int kMaxOperations = 48;
/// The latest energies that an integrator has read, which the card keeps for the host.
constexpr int kLoggedEnergies = 4096;
/// The interaction groups of one force.
constexpr int kMostInteractionGroups = 16;

template <typename Real>
struct Vector {
  Real x, y, z;
};
using Float3 = Vector<float>;
using Double3 = Vector<double>;

/// A vector for each atom: all x, then all y, then all z.
struct VectorArray {
  Double3 get(int atom) const { return {data[atom], data[atoms + atom], data[2 * atoms + atom]}; }
  void set(int atom, const Double3& value) const {
    data[atom] = value.x;
    data[atoms + atom] = value.y;
    data[2 * atoms + atom] = value.z;
  }
  /// One of several that lie one after another.
  VectorArray later(int index) const { return {data + 3LL * atoms * index, atoms}; }

  bool operator==(const VectorArray&) const = default;

  double* data;
  int atoms;
};

template <typename Real>
struct alignas(2 * sizeof(Real)) ComplexOf {
  Real re, im;
};
using Complex = ComplexOf<float>;

/// A triangular matrix whose columns are (ax, 0, 0), (bx, by, 0) and (cx, cy, cz), as a box's vectors are.
template <typename Real>
struct Lattice {
  Real ax, bx, by, cx, cy, cz;
};

/// Pair and PME kernels hold a position as three 32-bit fractions of the box's vectors. Their differences
/// wrap round to the nearest image by themselves, and they are equally precise everywhere.
constexpr double kWholeBox = 4294967296.0;

struct Box {
  Lattice<double> vectors;
  /// From nm to 32-bit fractions.
  Lattice<double> to_fractions;
  /// From 32-bit fractions to nm.
  Lattice<float> to_nm;
  /// The inverse of `vectors`.
  Lattice<float> reciprocal;
  /// One over the distance between opposite faces.
  Float3 inverse_width;
};

template <typename Real>
Lattice<Real> scaled(const Lattice<double>& lattice, double factor) {
  const auto times = [factor](double value) { return static_cast<Real>(value * factor); };
  return {times(lattice.ax), times(lattice.bx), times(lattice.by),
          times(lattice.cx), times(lattice.cy), times(lattice.cz)};
}

inline Box make_box(const Lattice<double>& vectors) {
  const auto& [ax, bx, by, cx, cy, cz] = vectors;
  const Lattice<double> inverse{
      1 / ax, -bx / (ax * by), 1 / by, (bx * cy - by * cx) / (ax * by * cz), -cy / (by * cz), 1 / cz};
  const auto length = [](double x, double y, double z) {
    return static_cast<float>(sqrt(x * x + y * y + z * z));
  };
  return {vectors,
          scaled<double>(inverse, kWholeBox),
          scaled<float>(vectors, 1 / kWholeBox),
          scaled<float>(inverse, 1),
          {length(inverse.ax, inverse.bx, inverse.cx), length(0, inverse.by, inverse.cy),
           length(0, 0, inverse.cz)}};
}

inline double volume(const Box& box) {
  return box.vectors.ax * box.vectors.by * box.vectors.cz;
}

/// An atom in its slot, which is its place in the sorted order.
struct alignas(16) SortedAtom {
  unsigned a, b, c;
  /// Times the root of Coulomb's constant.
  float charge;
};

/// Where an atom was when the list was built.
struct alignas(16) Reference {
  unsigned a, b, c;
  int slot;
};

/// In whole steps. One atomic addition serves both x and y.
struct alignas(16) ForceSum {
  unsigned long long xy;
  int z;
  /// More is in `large_forces`.
  int has_large;
};

struct alignas(8) LennardJones {
  /// Half of sigma or, with a table, the bits of the atom's class.
  float size;
  /// Twice the root of epsilon. +0 for an atom that can never have such a force with any other.
  float strength;
};

/// The energy is `repulsion / r^12 - attraction / r^6`.
struct alignas(8) PairCoefficients {
  float repulsion, attraction;
};

struct alignas(16) Cluster {
  /// Its centre when the list was built.
  unsigned a, b, c;
  /// Where each shell of its list ends.
  int ends[kShells];
};

struct alignas(8) SortKey {
  unsigned a;
  int atom;
};

/// What PME needs to know about one place along an axis of the transformed grid.
struct alignas(16) Wave {
  float frequency;
  float inverse_modulus;
  /// Along a only: where an even and an odd line of a plane keep this frequency, and where the transform of
  /// the two together leaves its negative.
  short even, odd, mirror, unused;
};

/// A warp's worth of terms of one kind, or of groups of one shape. Their data lie lane beside lane.
struct alignas(16) Row {
  int kind;
  int count;
  /// For groups, their first atom. Atom k of lane l is `first + k * count + l`.
  int first;
  int first_parameter;
};

/// The bonded terms of a few hundred neighbouring atoms.
struct alignas(16) Patch {
  int first_atom;
  int atoms;
  int first_row;
  int rows;
};

/// Numbers that the host works out: parameters of the Context, or what follows from an integrator's globals.
struct Values {
  double at[kMaxValues];

  bool operator==(const Values&) const = default;
};

/// What each unit of a parameter of the Context adds to an atom's or an exception's parameters.
struct Offset {
  int global;
  double charge, sigma, epsilon;
};

/// The first holds the values that the others are added to.
struct OffsetRange {
  int first, end;
};

struct OffsetAtom {
  int atom;
  OffsetRange offsets;
  bool varies_lennard_jones;
};

/// An atom as one CustomNonbondedForce with interaction groups sees it.
struct alignas(8) GroupedAtom {
  /// Bit g is for the smaller set of group g, and bit `kMostInteractionGroups + g` for the larger.
  unsigned sets;
  /// Their place in the table.
  int parameters;
};

/// An atom of a smaller set, which looks for its partners in the larger ones.
struct alignas(16) Seeker {
  int force;
  int atom;
  int first_exclusion, end_exclusion;
};

/// All pairs of such a force that have the same parameters.
struct alignas(16) PairClass {
  int force;
  int parameters[2];
  /// The long-range correction is this, times the integral of the energy, over the volume.
  float weight;
};

/// One point of that integral.
struct alignas(8) QuadraturePoint {
  float r, weight;
};

struct EnergyLog {
  unsigned count;
  /// Round and round.
  double energies[kLoggedEnergies];
};

enum class Fault : int { kNone, kNotFinite, kSmallBox, kTooDense, kConstraints, kHugeForce, kHugeCharge };

struct ListState {
  /// The box at the time of the build, in which the radius and the moves are measured.
  Box box;
  /// The present box's size over that one's.
  float scale;
  float radius;
  /// The square of the farthest that any atom has been from its reference.
  float moved_squared;
  /// How far the farthest atom moves in the life of a list, averaged over recent ones.
  float usual_move;
  int built_early;
  int clusters;
  /// The partners that the longest list needs, if that is more than it has room for. Else 0.
  int overflow;
};

struct BarostatState {
  double largest_move;
  /// Since the size of the moves last changed.
  int attempted, accepted;
  unsigned long long draws;
  // The move that is being tried.
  Lattice<double> old_vectors;
  double old_energy, stretch;
  int rejected;
};

/// All that kernels tell each other, beside the arrays.
struct Control {
  Box box;
  ListState list;
  BarostatState barostat;
  /// An evaluation found its list unfit. Until the host clears this, no kernel changes the state.
  int halted;
  Fault fault;
  /// Those that did not halt.
  unsigned evaluations;
  unsigned seed;
  /// The operations that have drawn random numbers, before and after the latest pass.
  unsigned long long draws, next_draws;
  int has_momentum;
  Double3 drift;
  /// That of the latest evaluation with energy.
  double energy;
};

/// Each of these is summed in `kWarp` bins.
enum Sum : int { kPotentialSum, kKineticSum, kMomentumSum, kSums = kMomentumSum + 3 };

/// The first argument of every kernel.
struct Arrays {
  Control* control;
  /// In the host's memory: a copy of `control->halted`.
  int* alarm;
  double* sums;
  int atoms;
  /// The Context's parameters that the forces read, as they are for this evaluation.
  const Values* globals;
  /// The energy's derivative by each of those. Null unless this evaluation is to sum them.
  double* derivatives;
  EnergyLog* energy_log;

  // Kernels number the atoms by their rows of groups, so that a warp finds its own side by side.
  const int* system_indices;
  VectorArray positions;
  VectorArray velocities;
  /// The first of a CustomIntegrator's variables.
  VectorArray variables;
  VectorArray saved_positions;
  Reference* references;
  const double* masses;
  const double* inverse_masses;
  const float* charges;
  const LennardJones* lennard_jones;
  const int* first_exclusion;
  const int* exclusions;
  const int* molecules;

  // In the sorted order.
  SortedAtom* sorted;
  SortedAtom* sorted_references;
  LennardJones* sorted_lennard_jones;
  /// -1 in a slot that only fills up a cluster.
  int* atom_in_slot;
  ForceSum* forces;
  Double3* large_forces;

  // Columns run along the box's first vector, and are cut into cells.
  int columns_b, columns_c, cells_in_column;
  int* column_slots;
  int* cell_counts;
  /// For each column, the first slot of each cell, and then the end of the last.
  int* cell_starts;
  int* arrivals;
  SortKey* keys;
  Cluster* clusters;
  unsigned* partners;
  int partner_room;
  const PairCoefficients* pair_table;

  Complex* spectrum;
  /// Only for planes that do not fit in shared memory.
  Complex* planes;
  /// These two hold axis a, then b, then c.
  const Complex* twiddles;
  const Wave* waves;

  const Patch* patches;
  const int* patch_atoms;
  const Row* term_rows;
  const unsigned* term_words;
  const float* term_tables;
  const Row* centroid_rows;

  const Offset* offsets;
  const OffsetAtom* offset_atoms;
  int offset_atom_count;
  OffsetRange net_charge;
  /// What PME's grid has room for.
  double charge_limit;

  /// For each force with interaction groups, all atoms.
  const GroupedAtom* grouped_atoms;
  const float* grouped_parameters;
  const Seeker* seekers;
  const int* seeker_exclusions;
  const PairClass* pair_classes;
  int pair_class_count;
  /// `kWarp` for each force.
  const QuadraturePoint* quadrature;

  const Row* group_rows;
  int group_row_count;
  const double* group_parameters;
  Double3* anchors;
  /// For each molecule, the sum of its atoms' positions.
  Double3* centres;
  const int* molecule_sizes;
  int molecule_count;
  double inverse_total_mass;
  /// The energy that no kernel sums is `constant_energy + volume_energy / volume`.
  double constant_energy, volume_energy;
};

/// What a pass can do to a group. The integrator's own formulas are numbered from `kFirstFormula`.
enum PassOperation : unsigned char {
  kRemoveDrift,
  kConstrainVelocities,
  kConstrainPositions,
  /// Also adds the correction, times the first of the values, to the velocities.
  kConstrainMotion,
  /// Makes the present positions the ones along whose bonds constraints act.
  kSetAnchors,
  kFirstFormula,
};

enum class ForceSource : int {
  kNone,
  /// Those of the evaluation that has just run.
  kEvaluated,
  kStored,
  /// Evaluated if the barostat accepted its move. Else stored, and the positions go back too.
  kAfterTrial,
};

/// One launch of the integration kernel, which takes each group of atoms through these stages in order.
struct Pass {
  ForceSource source;
  /// Where forces are stored.
  VectorArray forces;
  bool loads_anchors, scales_molecules;

  int count;
  unsigned char operations[kMaxOperations];
  Values values;
  /// How many of the operations draw random numbers.
  int draws;

  bool stores_positions, stores_velocities, stores_variables, stores_forces, stores_anchors;
  bool sums_momentum, sums_centres, sums_kinetic_energy;
  /// Hands the positions to the force kernels, or to a new list.
  bool publishes, sets_references;

  bool operator==(const Pass&) const = default;
};

enum class RebuildReason : int {
  kFirst,
  kScheduled,
  /// An atom has gone too far.
  kEarly,
  /// The same list again, from the same references.
  kRepeat,
};

/// A barostat's surroundings.
struct Bath {
  /// In kJ/mol/nm^3.
  double pressure;
  /// In kJ/mol.
  double kt;

  bool operator==(const Bath&) const = default;
};

}  // namespace pleat::fast
