// Compiles kernels for one unit and one card, with NVRTC.
#pragma once

#include <span>
#include <string>

namespace pleat::fast {

struct KernelFile {
  const char* name;
  const char* text;
};

/// The files of the folder `kernels`, which the build embeds.
std::span<const KernelFile> kernel_files();

/// Returns machine code for source that includes some of those files. It is kept in `OPENMM_CACHE_DIR`, if
/// that is set. Safe from any thread.
std::string compile(const std::string& source, int architecture);

}  // namespace pleat::fast
