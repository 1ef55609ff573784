// Which forces and integrators the fast path knows. The core includes this too.
#pragma once

#include <typeinfo>
#include <vector>

#include <OpenMM.h>
#include <fmt/core.h>
#include <openmm/serialization/SerializationProxy.h>

namespace pleat::fast {

/// The platform's name, and that of its plugin after "libOpenMM".
inline constexpr const char* kPlatformName = "PleatCUDA";

/// The fast path lacks something that the simulation needs. Nothing is broken.
class Unsupported : public OpenMM::OpenMMException {
 public:
  using OpenMMException::OpenMMException;
};

/// The text completes "it lacks".
template <typename... Arguments>
[[noreturn]] void lack(fmt::format_string<Arguments...> what, Arguments&&... arguments) {
  throw Unsupported("it lacks " + fmt::format(what, std::forward<Arguments>(arguments)...));
}

/// What a Monte Carlo barostat remembers from one step to the next, in OpenMM's terms.
struct BarostatProgress {
  struct Moves {
    /// The largest: in nm^3, or in nm for a flexible barostat.
    double size = 0;
    /// Since the size last changed.
    int attempted = 0;
    int accepted = 0;
  };

  /// Since the last move.
  int steps = 0;
  /// One for each axis, if they are scaled apart.
  std::vector<Moves> moves;
};

/// On the fast path, a barostat's ForceImpl is also one of these.
class Barostat {
 public:
  virtual ~Barostat() = default;
  virtual BarostatProgress progress() = 0;
  virtual void set_progress(const BarostatProgress& progress) = 0;
};

template <typename Kind>
std::vector<const Kind*> forces_of(const OpenMM::System& system) {
  std::vector<const Kind*> found;
  for (int i = 0; i < system.getNumForces(); ++i) {
    if (const OpenMM::Force& force = system.getForce(i); typeid(force) == typeid(Kind)) {
      found.push_back(static_cast<const Kind*>(&force));
    }
  }
  return found;
}

/// Whether the bits of `groups` leave out no force and no barostat.
inline bool covers_all_forces(const OpenMM::System& system, int groups) {
  unsigned used = 0;
  for (int i = 0; i < system.getNumForces(); ++i) {
    used |= 1U << system.getForce(i).getForceGroup();
  }
  for (const OpenMM::NonbondedForce* force : forces_of<OpenMM::NonbondedForce>(system)) {
    used |= force->getReciprocalSpaceForceGroup() < 0 ? 0 : 1U << force->getReciprocalSpaceForceGroup();
  }
  return (used & ~static_cast<unsigned>(groups)) == 0;
}

template <typename... Kinds, typename Object>
void require_one_of(const Object& object) {
  if (((typeid(object) != typeid(Kinds)) && ...)) {
    lack("{}", OpenMM::SerializationProxy::getProxy(typeid(object)).getTypeName());
  }
}

/// Lets through only the exact classes that the plugin reads, so that no force is ever left out. OpenMM
/// itself refuses to make a Context for most others, but does not name them. Making a Context throws
/// Unsupported for the settings of these classes that the fast path lacks.
inline void check_kinds(const OpenMM::System& system, const OpenMM::Integrator& integrator) {
  using namespace OpenMM;
  require_one_of<LangevinMiddleIntegrator, LangevinIntegrator, VerletIntegrator, CustomIntegrator>(
      integrator);
  for (int i = 0; i < system.getNumForces(); ++i) {
    require_one_of<NonbondedForce, CustomNonbondedForce, HarmonicBondForce, HarmonicAngleForce,
                   PeriodicTorsionForce, RBTorsionForce, CMAPTorsionForce, CustomBondForce, CustomAngleForce,
                   CustomTorsionForce, CustomExternalForce, CustomCompoundBondForce, CustomCentroidBondForce,
                   CMMotionRemover, MonteCarloBarostat>(system.getForce(i));
  }
  if (!covers_all_forces(system, integrator.getIntegrationForceGroups())) {
    lack("integration of only some force groups");
  }
}

}  // namespace pleat::fast
