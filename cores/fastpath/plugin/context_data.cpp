#include "plugin/context_data.h"

#include <OpenMM.h>
#include <openmm/internal/ForceImpl.h>
#include <openmm/reference/SimTKOpenMMRealType.h>

namespace pleat::fast {
namespace {

/// Takes the place of OpenMM's barostat, which would make its moves on the host.
class IdleBarostat : public OpenMM::ForceImpl, public Barostat {
 public:
  IdleBarostat(OpenMM::ForceImpl& real, Engine& engine)
      : owner_(real.getOwner()), parameters_(real.getDefaultParameters()), engine_(engine) {}

  void initialize(OpenMM::ContextImpl& /*context*/) override {}
  const OpenMM::Force& getOwner() const override { return owner_; }
  double calcForcesAndEnergy(OpenMM::ContextImpl& /*context*/, bool /*forces*/, bool /*energy*/,
                             int /*groups*/) override {
    return 0;
  }
  std::map<std::string, double> getDefaultParameters() override { return parameters_; }
  std::vector<std::string> getKernelNames() override { return {}; }

  BarostatProgress progress() override { return engine_.barostat(); }
  void set_progress(const BarostatProgress& progress) override { engine_.set_barostat(progress); }

 private:
  const OpenMM::Force& owner_;
  std::map<std::string, double> parameters_;
  Engine& engine_;
};

const OpenMM::CustomIntegrator* as_custom(OpenMM::ContextImpl& context) {
  return dynamic_cast<const OpenMM::CustomIntegrator*>(&context.getIntegrator());
}

}  // namespace

void ContextData::start() {
  engine_ = std::make_unique<Engine>(read_model(context_.getSystem(), context_.getIntegrator(),
                                                context_.getParameters(), context_.getMolecules()),
                                     device_index_, precision_);
  for (OpenMM::ForceImpl*& force : context_.getForceImpls()) {
    if (dynamic_cast<const OpenMM::MonteCarloBarostat*>(&force->getOwner()) != nullptr) {
      delete std::exchange(force, new IdleBarostat(*force, *engine_));
    }
  }
  inputs_.parameters = as_custom(context_) == nullptr ? &context_.getParameters() : nullptr;
}

StepInputs& ContextData::inputs() {
  const OpenMM::Integrator& integrator = context_.getIntegrator();
  inputs_.globals["dt"] = integrator.getStepSize();
  if (inputs_.parameters == nullptr) {
    for (const auto& [name, value] : context_.getParameters()) {
      inputs_.globals[name] = value;
    }
  } else if (const auto* langevin = dynamic_cast<const OpenMM::LangevinMiddleIntegrator*>(&integrator)) {
    inputs_.globals["kT"] = BOLTZ * langevin->getTemperature();
    inputs_.globals["friction"] = langevin->getFriction();
  }
  return inputs_;
}

std::vector<double> ContextData::integrator_globals() {
  engine_->complete(inputs_.globals);
  const OpenMM::CustomIntegrator& integrator = *as_custom(context_);
  std::vector<double> values(integrator.getNumGlobalVariables());
  for (int index = 0; double& value : values) {
    value = inputs_.globals.at(integrator.getGlobalVariableName(index++));
  }
  return values;
}

void ContextData::set_integrator_globals(const std::vector<double>& values) {
  engine_->complete(inputs_.globals);
  for (int index = 0; const double value : values) {
    inputs_.globals[as_custom(context_)->getGlobalVariableName(index++)] = value;
  }
}

void ContextData::step() {
  engine_->step(inputs());
  time += inputs_.globals.at("dt");
  step_count += 1;
  if (inputs_.parameters == nullptr) {
    for (const auto& [name, value] : context_.getParameters()) {
      if (const double now = inputs_.globals.at(name); now != value) {
        context_.setParameter(name, now);
      }
    }
  }
}

}  // namespace pleat::fast
