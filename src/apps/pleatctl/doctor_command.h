// pleatctl doctor [--json] [--cpu-devices] [--timeout SECONDS] [--sysfs-root DIR] [--dev-root DIR]
#pragma once

#include <optional>

#include "pleat/base/command_line.h"
#include "pleat/base/files.h"
#include "pleat/contracts/coreapi/manifest.h"

namespace pleat {

/// Returns 0 if nothing stops a GPU that is present from being used, else 1.
int doctor_command(CommandLine& line, const std::optional<fs::path>& data_directory,
                   const std::optional<coreapi::Manifest>& core);

}  // namespace pleat
