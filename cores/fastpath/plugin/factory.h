#pragma once

#include <openmm/KernelFactory.h>
#include <openmm/Platform.h>

namespace pleat::fast {

template <typename Kernel>
class Factory : public OpenMM::KernelFactory {
 public:
  OpenMM::KernelImpl* createKernelImpl(std::string name, const OpenMM::Platform& platform,
                                       OpenMM::ContextImpl& context) const override {
    return new Kernel(name, platform, context);
  }
};

template <typename... Kernels>
void register_kernels(OpenMM::Platform& platform) {
  (platform.registerKernelFactory(Kernels::Name(), new Factory<Kernels>()), ...);
}

}  // namespace pleat::fast
