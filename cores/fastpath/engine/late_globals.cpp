#include "engine/late_globals.h"

#include <algorithm>

namespace pleat::fast {

void LateGlobals::note(const Computation& computation, const Globals& globals) {
  computations_.push_back(&computation);
  for (const std::string& name : computation.known) {
    known_.push_back(globals.at(name));
  }
}

void LateGlobals::work_out(const std::vector<double>& energies, Globals& globals) {
  Globals then = globals;
  auto known = known_.begin();
  auto energy = energies.begin();
  for (const Computation* computation : computations_) {
    for (const std::string& name : computation->known) {
      then[name] = *known++;
    }
    if (computation->reads_energy) {
      then[kEnergy] = *energy++;
    }
    globals.at(computation->global) = then.at(computation->global) = computation->expression.evaluate(then);
  }
  forget();
}

void LateGlobals::forget() {
  computations_.clear();
  known_.clear();
}

std::size_t LateGlobals::energies_needed() const {
  return std::ranges::count_if(computations_, &Computation::reads_energy);
}

}  // namespace pleat::fast
