// Finds the parts of Pleat that lie beside pleatctl. Each throws, saying how to get the part, if it is
// absent.
#pragma once

#include <string>

#include "pleat/base/files.h"

namespace pleat {

fs::path bundled_program(const std::string& name);
/// The unpacked slim core.
fs::path bundled_core_folder();
fs::path bundled_core_archive();
fs::path bundled_demo_inputs();

}  // namespace pleat
