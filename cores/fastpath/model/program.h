// An integrator as a list of computations. The host follows its conditions and global variables, which is
// possible because nothing that the fast path accepts in them depends on the card's results. The exception is
// the globals that follow from the energy, such as the work of a switch. They may steer nothing, so the host
// can work them out later.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <lepton/ExpressionProgram.h>
#include <openmm/Integrator.h>

#include "kernels/layout.h"

namespace pleat::fast {

/// A CustomIntegrator's globals, the Context's parameters and `dt`. OpenMM's own integrators have `dt`, `kT`
/// and `friction`.
using Globals = std::map<std::string, double>;

/// What a CustomIntegrator calls the potential energy.
inline constexpr const char* kEnergy = "energy";

/// One operation of a pass, and what the host must know of it.
struct Action {
  unsigned char operation = 0;
  bool reads_forces = false;
  bool moves = false;
  bool accelerates = false;
  bool sets_variable = false;
  bool draws = false;
};

struct Computation {
  enum class Kind { kAct, kSetGlobal, kSetLater, kUpdateContext, kBranch, kJump };

  Kind kind = Kind::kAct;
  Action action;
  /// The forces that it reads are those of the positions that the next update of the Context will see.
  bool precedes_update = false;
  /// They are those of the positions whose energy the integrator reads next.
  bool precedes_energy = false;
  bool reads_energy = false;
  /// The globals that `kSetLater` reads and that the host already knows.
  std::vector<std::string> known;
  std::string global;
  /// A global's new value, or a branch's condition.
  Lepton::ExpressionProgram expression;
  /// Where a jump goes, and a branch whose condition is 0.
  std::size_t target = 0;
};

struct Program {
  std::vector<Computation> computations;
  /// What is done to a copy of the state before its kinetic energy is summed.
  std::vector<Action> before_kinetic_energy;
  bool kinetic_energy_reads_forces = false;
  /// The parts of the formulas that are the same for every atom.
  std::vector<Lepton::ExpressionProgram> values;
  /// The number of variables for each degree of freedom.
  int variables = 0;
  /// Defines `Formulas` and `KineticEnergy`.
  std::string source;

  Values evaluate(const Globals& globals) const;
};

/// `parameters` are the Context's. Throws Unsupported.
Program read_program(const OpenMM::Integrator& integrator, const Globals& parameters);

}  // namespace pleat::fast
