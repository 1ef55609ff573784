// The four files that describe a simulation.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pleat/base/files.h"
#include "pleat/contracts/unitfile/settings.h"

namespace pleat::unitfile {

/// Each is plain, bzip2 or gzip, as its suffix says. Its name may be in any case.
struct Inputs {
  fs::path core;
  fs::path system;
  fs::path integrator;
  fs::path state;
};

/// `name` is such as "state.xml". Empty if the folder lacks it. Throws if it is present in two forms.
fs::path find_input(const fs::path& folder, const std::string& name);

/// Throws, naming the file, if one is absent or is present in two forms.
Inputs find_inputs(const fs::path& folder);

/// The file's text, decompressed. Errors name the file.
std::string read_input(const fs::path& file, std::uint64_t limit);

/// Reads core.xml. `steps`, if given, replaces numSteps.
Settings read_settings(const Inputs& inputs, std::optional<std::int64_t> steps = std::nullopt);

}  // namespace pleat::unitfile
