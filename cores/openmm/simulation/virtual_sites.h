// OpenMM's CPU and Reference platforms place virtual sites only at the end of a CustomIntegrator's step. A
// program that reads forces after moving the atoms then gets those of the old sites, and four-site water
// heats up by a third.
#pragma once

namespace OpenMM {
class Context;
}

namespace pleat::core {

/// From now on the context places them before each evaluation, as the GPU platforms do.
void keep_virtual_sites_placed(OpenMM::Context& context);

}  // namespace pleat::core
