// Opens the best platform that works, and decides whose fault it is when none does.
#pragma once

#include <functional>
#include <memory>

#include "fast_path.h"
#include "simulation/simulation.h"
#include "validation/state_tester.h"

namespace pleat::core {

/// Brings a new simulation to its starting state and shows that it works, or throws a BadState.
using Proof = std::function<void(Simulation&, Judge)>;

/// Tries each platform in turn, logs why it passes one over, and reports the one that it returns.
///
/// If none works, the same is tried on the CPU platform. An error that this shares has nothing to do with the
/// machine, and is thrown as a BadState. Otherwise a Fault blames the device, if it computed nonsense, or the
/// host.
///
/// With `fast_path`, that is tried before CUDA's own kernels. If it begins to compute and then fails, a Fault
/// asks for a new launch, since it may have left CUDA unusable in this process.
std::unique_ptr<Simulation> open_simulation(const Session& session, const Model& model,
                                            const PlatformOptions& options, StateTester& tester,
                                            const Proof& prove, const FastPathChoice* fast_path = nullptr);

}  // namespace pleat::core
