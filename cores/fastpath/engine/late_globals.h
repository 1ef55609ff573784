// An integrator's globals that follow from the energy. Each computation of one is noted when its step is
// planned, and worked out once the card has logged the energies.
#pragma once

#include <vector>

#include "model/program.h"

namespace pleat::fast {

class LateGlobals {
 public:
  /// `computation` must outlive the note.
  void note(const Computation& computation, const Globals& globals);
  /// `energies` are those that the noted computations read. Forgets the notes.
  void work_out(const std::vector<double>& energies, Globals& globals);
  void forget();

  std::size_t noted() const { return computations_.size(); }
  std::size_t energies_needed() const;

 private:
  std::vector<const Computation*> computations_;
  /// What each one's `known` globals were, one after another.
  std::vector<double> known_;
};

}  // namespace pleat::fast
