// Everything between two force evaluations, in one launch. A thread takes a group: atoms that constraints or
// virtual sites tie together. It holds them in registers while it goes through the pass's operations.
//
// The host lists the unit's shapes of group in `Shapes`. A shape's atoms come in this order: `kMoving` that
// have mass, then those that are fixed, then the virtual sites.
#include "control.cuh"
#include "forces.cuh"
#include "freedom.cuh"
#include "random.cuh"

namespace pleat::fast {

/// What a thread adds to the sums of all.
struct Totals {
  float moved_squared = 0;
  Double3 momentum{};
  double kinetic_energy = 0;
};

template <typename Shape>
class Group {
 public:
  __forceinline__ Group(const Arrays& arrays, const Pass& pass, const Row& row)
      : arrays_(arrays),
        pass_(pass),
        control_(*arrays.control),
        first_parameter_(row.first_parameter + lane_index()),
        constraints_(parameters()) {
    each([&](auto atom) { atoms_[atom] = row.first + atom * row.count + lane_index(); });
    each([&](auto atom) {
      references_[atom] = arrays.references[atoms_[atom]];
      charges_[atom] = arrays.charges[atoms_[atom]];
    });
    const bool goes_back = pass.source == ForceSource::kAfterTrial && control_.barostat.rejected != 0;
    each([&](auto atom) {
      positions_[atom] = (goes_back ? arrays.saved_positions : arrays.positions).get(atoms_[atom]);
    });
    each_moving([&](auto atom) {
      velocities_[atom] = convert<Mixed>(arrays.velocities.get(atoms_[atom]));
      constraints_.inverse_mass(atom) = static_cast<Mixed>(arrays.inverse_masses[atoms_[atom]]);
      unrolled<kVariables>(
          [&](auto index) { variables_[atom][index] = arrays.variables.later(index).get(atoms_[atom]); });
    });
    if (has_evaluated_forces()) {
      take_forces();
    }
    if (pass.source == ForceSource::kStored || goes_back) {
      each([&](auto atom) { forces_[atom] = convert<float>(pass.forces.get(atoms_[atom])); });
    }
    if (pass.source == ForceSource::kAfterTrial) {
      arrays.centres[molecule()] = {};
    }
    if (pass.scales_molecules) {
      scale();
    }
    if (pass.loads_anchors) {
      constraints_.load_anchors(arrays.anchors + first_parameter_);
    } else {
      constraints_.set_anchors(positions_);
    }
  }

  __forceinline__ void operate() {
    unsigned long long draw = control_.draws;
    for (int index = 0; index < pass_.count; ++index) {
      const int operation = pass_.operations[index];
      if (operation >= kFirstFormula) {
        visit_kind(Formulas(), operation - kFirstFormula, [&]<typename Formula>() { apply<Formula>(draw); });
      } else if (operation == kConstrainVelocities) {
        constraints_.apply_to_velocities(velocities_);
      } else if (operation == kConstrainPositions || operation == kConstrainMotion) {
        const auto rate = static_cast<Mixed>(operation == kConstrainMotion ? pass_.values.at[0] : 0);
        if (!constraints_.apply_to_positions(positions_, velocities_, rate)) {
          control_.fault = Fault::kConstraints;
        }
      } else if (operation == kRemoveDrift) {
        each_moving([&](auto atom) { velocities_[atom] -= convert<Mixed>(control_.drift); });
      } else {
        constraints_.set_anchors(positions_);
      }
    }
    if (pass_.stores_positions) {
      place_sites(typename Shape::Sites(), positions_, parameters());
    }
  }

  /// It comes last, since a load would wait behind these scattered stores.
  __forceinline__ void store() {
    if (has_evaluated_forces()) {
      each([&](auto atom) { arrays_.forces[references_[atom].slot] = {}; });
    }
    if (pass_.stores_positions) {
      each([&](auto atom) { arrays_.positions.set(atoms_[atom], positions_[atom]); });
    }
    if (pass_.stores_velocities) {
      each_moving(
          [&](auto atom) { arrays_.velocities.set(atoms_[atom], convert<double>(velocities_[atom])); });
    }
    if (pass_.stores_variables) {
      each_moving([&](auto atom) {
        unrolled<kVariables>(
            [&](auto index) { arrays_.variables.later(index).set(atoms_[atom], variables_[atom][index]); });
      });
    }
    if (pass_.stores_forces) {
      each([&](auto atom) { pass_.forces.set(atoms_[atom], convert<double>(forces_[atom])); });
    }
    if (pass_.stores_anchors) {
      constraints_.store_anchors(arrays_.anchors + first_parameter_);
    }
  }

  __forceinline__ void report(Totals& totals) {
    if (pass_.sums_momentum) {
      each_moving([&](auto atom) {
        totals.momentum +=
            convert<double>(velocities_[atom] * static_cast<Mixed>(arrays_.masses[atoms_[atom]]));
      });
    }
    if (pass_.publishes || pass_.sets_references) {
      const Lattice<double> to_fractions = control_.box.to_fractions;
      const Lattice<float> to_nm = control_.list.box.to_nm;
      each([&](auto atom) { publish(atom, to_fractions, to_nm, totals); });
    }
    if (pass_.sums_kinetic_energy) {
      unrolled<3 * Shape::kMoving>([&](auto index) {
        totals.kinetic_energy += KineticEnergy::value(freedom<index / 3, index % 3>(), pass_.values);
      });
    }
    if (pass_.sums_centres) {
      Double3 sum{};
      each([&](auto atom) { sum += positions_[atom]; });
      Double3& centre = arrays_.centres[molecule()];
      unrolled<3>([&](auto axis) { add_exactly<24>(component<axis>(centre), component<axis>(sum)); });
    }
  }

 private:
  template <typename Body>
  static __forceinline__ void each(const Body& body) {
    unrolled<Shape::kAtoms>(body);
  }

  template <typename Body>
  static __forceinline__ void each_moving(const Body& body) {
    unrolled<Shape::kMoving>(body);
  }

  bool has_evaluated_forces() const {
    return pass_.source == ForceSource::kEvaluated || pass_.source == ForceSource::kAfterTrial;
  }
  const double* parameters() const { return arrays_.group_parameters + first_parameter_; }
  int molecule() const { return arrays_.molecules[atoms_[0]]; }

  __forceinline__ void take_forces() {
    ForceSum sums[Shape::kAtoms];
    bool sound = true;
    int has_large = 0;
    each([&](auto atom) { sums[atom] = arrays_.forces[references_[atom].slot]; });
    each([&](auto atom) {
      forces_[atom] = ordinary_force(sums[atom]);
      sound &= is_trustworthy(forces_[atom]);
      has_large |= sums[atom].has_large;
    });
    if (!sound) {
      control_.fault = Fault::kHugeForce;
    }
    if (has_large != 0) {
      each([&](auto atom) {
        Double3& large = arrays_.large_forces[references_[atom].slot];
        forces_[atom] += convert<float>(large);
        large = {};
      });
    }
    pass_forces_on(typename Shape::Sites(), positions_, parameters(), forces_);
  }

  /// Moves the group with the centre of its molecule.
  __forceinline__ void scale() {
    const Double3 shift =
        arrays_.centres[molecule()] * ((control_.barostat.stretch - 1) / arrays_.molecule_sizes[molecule()]);
    each([&](auto atom) {
      arrays_.saved_positions.set(atoms_[atom], positions_[atom]);
      positions_[atom] += shift;
    });
  }

  template <int kAtom, int kAxis>
  __forceinline__ Freedom freedom() const {
    Freedom result{component<kAxis>(positions_[kAtom]), component<kAxis>(velocities_[kAtom]),
                   component<kAxis>(forces_[kAtom]), constraints_.inverse_mass(kAtom)};
    unrolled<kVariables>(
        [&](auto index) { result.variables[index] = component<kAxis>(variables_[kAtom][index]); });
    return result;
  }

  template <typename Formula>
  __forceinline__ void apply(unsigned long long& draw) {
    each_moving([&](auto atom) {
      constexpr int kAtom = atom;
      const Float3 gaussian =
          Formula::kDrawsGaussian ? draw_gaussian(control_.seed, draw, atoms_[kAtom]) : Float3{};
      const Float3 uniform =
          Formula::kDrawsUniform ? draw_uniform(control_.seed, draw, atoms_[kAtom]) : Float3{};
      unrolled<3>([&](auto axis) {
        constexpr int kAxis = axis;
        Freedom own = freedom<kAtom, kAxis>();
        own.gaussian = component<kAxis>(gaussian);
        own.uniform = component<kAxis>(uniform);
        Formula::apply(own, pass_.values);
        component<kAxis>(positions_[kAtom]) = own.x;
        component<kAxis>(velocities_[kAtom]) = own.v;
        unrolled<kVariables>(
            [&](auto index) { component<kAxis>(variables_[kAtom][index]) = own.variables[index]; });
      });
    });
    draw += Formula::kDrawsGaussian || Formula::kDrawsUniform ? 1 : 0;
  }

  template <int kAtom>
  __forceinline__ void publish(Index<kAtom> /*atom*/, const Lattice<double>& to_fractions,
                               const Lattice<float>& to_nm, Totals& totals) const {
    const Reference& reference = references_[kAtom];
    const Double3 fractions = to_fractions * positions_[kAtom];
    if (!(fabs(fractions.x) + fabs(fractions.y) + fabs(fractions.z) < 1e18)) {
      control_.fault = Fault::kNotFinite;
    }
    const auto wrap = [](double fraction) { return static_cast<unsigned>(__double2ll_rn(fraction)); };
    const Reference now{wrap(fractions.x), wrap(fractions.y), wrap(fractions.z), reference.slot};
    if (pass_.sets_references) {
      arrays_.references[atoms_[kAtom]] = now;
      return;
    }
    const Float3 move = to_nm * separation(now, reference);
    totals.moved_squared = fmaxf(totals.moved_squared, dot(move, move));
    arrays_.sorted[reference.slot] = {now.a, now.b, now.c, charges_[kAtom]};
  }

  const Arrays& arrays_;
  const Pass& pass_;
  Control& control_;
  const int first_parameter_;
  int atoms_[Shape::kAtoms];
  Reference references_[Shape::kAtoms];
  float charges_[Shape::kAtoms];
  Double3 positions_[Shape::kAtoms];
  Vector<Mixed> velocities_[Shape::kAtoms] = {};
  Float3 forces_[Shape::kAtoms] = {};
  Double3 variables_[Shape::kAtoms][kVariables + 1];
  Constraints<Shape> constraints_;
};

/// A warp for each row of groups.
extern "C" __global__ void __launch_bounds__(kGroupThreads, 1)
    integrate(const Arrays arrays, const __grid_constant__ Pass pass) {
  await_inputs();
  Control& control = *arrays.control;
  const int index = warp_index();
  const Row row = arrays.group_rows[min(index, arrays.group_row_count - 1)];
  const float moved_before = control.list.moved_squared;
  if (index >= arrays.group_row_count || __any_sync(kAllLanes, is_stopped(control))) {
    return;
  }
  Totals totals;
  if (lane_index() < row.count) {
    visit_kind(Shapes(), row.kind, [&]<typename Shape>() {
      Group<Shape> group(arrays, pass, row);
      group.operate();
      group.report(totals);
      group.store();
    });
  }
  float farthest = totals.moved_squared;
  unrolled<5>(
      [&](auto step) { farthest = fmaxf(farthest, __shfl_xor_sync(kAllLanes, farthest, 1 << step)); });
  if (lane_index() == 0 && farthest > moved_before) {
    // Floats that are not negative have the order of their bits.
    atomicMax(reinterpret_cast<int*>(&control.list.moved_squared), __float_as_int(farthest));
  }
  if (pass.sums_momentum) {
    unrolled<3>(
        [&](auto axis) { add_to_sum(arrays, kMomentumSum + axis, component<axis>(totals.momentum)); });
  }
  if (pass.sums_kinetic_energy) {
    add_to_sum(arrays, kKineticSum, totals.kinetic_energy);
  }
  if (thread_index() == 0) {
    control.next_draws = control.draws + pass.draws;
    control.has_momentum = pass.sums_momentum ? 1 : 0;
  }
}

/// To and from the System's order.
extern "C" __global__ void export_vectors(const Arrays arrays, const VectorArray from, Double3* const to) {
  await_inputs();
  if (const int atom = thread_index(); atom < arrays.atoms) {
    to[arrays.system_indices[atom]] = from.get(atom);
  }
}

extern "C" __global__ void import_vectors(const Arrays arrays, const VectorArray to,
                                          const Double3* const from) {
  await_inputs();
  if (const int atom = thread_index(); atom < arrays.atoms) {
    to.set(atom, from[arrays.system_indices[atom]]);
  }
}

}  // namespace pleat::fast
