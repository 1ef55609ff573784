// What a run's XML uses, and whether a core reads it.
//
// OpenMM refuses a type or a version that it does not know, but skips an unknown element or attribute, and
// new ones have come without a new version. So a run is described by terms of two forms: "NonbondedForce:4"
// for a type at a version, and "NonbondedForce.cutoff" for a name inside it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/contracts/unitfile/inputs.h"

namespace pleat::unitfile {

/// Those of the system, the integrator and the state. None has a space. Errors name the file.
std::set<std::string> xml_terms(const Inputs& inputs);

/// Those that the core would refuse or skip, in words, such as "version 3 of CustomIntegrator". Empty if it
/// reads them all, or does not say what it reads.
std::string unread_terms(const coreapi::Manifest& core, const std::vector<std::string>& terms);

}  // namespace pleat::unitfile
