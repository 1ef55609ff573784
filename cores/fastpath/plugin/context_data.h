// What the platform keeps for one Context.
#pragma once

#include <memory>

#include <openmm/internal/ContextImpl.h>

#include "engine/engine.h"

namespace pleat::fast {

class ContextData {
 public:
  ContextData(OpenMM::ContextImpl& context, int device_index, Precision precision)
      : context_(context), device_index_(device_index), precision_(precision) {}

  static ContextData& of(const OpenMM::ContextImpl& context) {
    return *static_cast<ContextData*>(const_cast<void*>(context.getPlatformData()));
  }

  /// OpenMM initialises the integrator last, when it has checked the forces. The engine is made then.
  void start();
  bool has_started() const { return engine_ != nullptr; }
  Engine& engine() { return *engine_; }

  /// With the present parameters and settings of the Context and its integrator.
  StepInputs& inputs();
  /// A CustomIntegrator's own globals, by their numbers.
  std::vector<double> integrator_globals();
  void set_integrator_globals(const std::vector<double>& values);
  void step();

  double time = 0;
  long long step_count = 0;
  /// Those that the latest request for forces asked for.
  int force_groups = -1;
  /// For getPropertyValue, which returns a reference.
  std::map<std::string, std::string> properties;

 private:
  OpenMM::ContextImpl& context_;
  int device_index_;
  Precision precision_;
  std::unique_ptr<Engine> engine_;
  StepInputs inputs_;
};

}  // namespace pleat::fast
