// One frame of each output, as the bytes to append to its file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <openmm/State.h>

namespace pleat::core {

std::string xtc_frame(const OpenMM::State& state, const std::vector<int>& atoms);

enum class TrrForces { kOmit, kInclude };
/// Positions and velocities.
std::string trr_frame(const OpenMM::State& state, const std::vector<int>& atoms, TrrForces forces);

/// Step, time, the context's parameters, the integrator's variables and the volume.
std::string globals_header(const OpenMM::State& state, const std::map<std::string, double>& variables);
std::string globals_row(const OpenMM::State& state, const std::map<std::string, double>& variables);

}  // namespace pleat::core
