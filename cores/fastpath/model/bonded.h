// A System's bonded terms, restraints and exceptions, as the kinds that kernels/terms.cuh has.
#pragma once

#include <bit>
#include <string>
#include <vector>

#include <openmm/System.h>

#include "model/nonbonded.h"

namespace pleat::fast {

inline unsigned to_word(double parameter) {
  return std::bit_cast<unsigned>(static_cast<float>(parameter));
}

/// Terms of one kind. All have equally many atoms, and equally many words of parameters.
struct TermList {
  /// The kernel's type for them.
  std::string kind;
  std::size_t count = 0;
  std::vector<int> atoms;
  std::vector<unsigned> words;

  void add(const std::vector<int>& own_atoms, const std::vector<unsigned>& own_words) {
    ++count;
    atoms.insert(atoms.end(), own_atoms.begin(), own_atoms.end());
    words.insert(words.end(), own_words.begin(), own_words.end());
  }
};

struct Member {
  int atom = 0;
  double weight = 0;
};

/// The "atoms" of its terms are groups.
struct CentroidList {
  TermList terms;
  std::vector<std::vector<Member>> groups;
};

struct Bonded {
  std::vector<TermList> lists;
  std::vector<CentroidList> centroids;
  std::vector<float> tables;
  double constant_energy = 0;
};

/// Throws Unsupported.
Bonded read_bonded(const OpenMM::System& system, const Nonbonded& nonbonded, ForceFormulas& formulas);

}  // namespace pleat::fast
