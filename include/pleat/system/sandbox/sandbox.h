// Confines a core, with Landlock and seccomp or with a restricted token. docs/sandbox.md lists each promise
// and what is left open.
#pragma once

#include <string>
#include <vector>

#include "pleat/system/io/process.h"

namespace pleat::sandbox {

struct Support {
  /// 0 without Landlock.
  int landlock_abi = 0;
  bool seccomp = false;
  /// Windows' way, at low integrity.
  bool restricted_token = false;

  /// Whether every promise is kept, without which no core runs by default.
  bool sufficient() const { return restricted_token || (landlock_abi > 0 && seccomp); }
  /// For the log: what confines cores or, if that is not sufficient, what a core would be free to do.
  std::string describe() const;
  /// Empty if sufficient.
  std::string fix() const;
};

/// What the running kernel offers.
Support sandbox_support();

/// Only the variables that drivers, OpenMM and the dynamic loader read. OCL_ICD_FILENAMES is dropped, because
/// it would add drivers to the one that a core is shown.
io::Environment clean_environment(const io::Environment& environment);

/// Where a core is to find its libraries, and to leave its files.
struct Folders {
  fs::path program;
  fs::path temporary;
  fs::path cache;
  /// An empty folder, which the core may read.
  fs::path vendors;
};

/// Tells a core of its folders. Where the loader allows, it is shown no OpenCL driver but `opencl_library`,
/// since the loader opens every one and a broken one can bring the core down.
void add_folders(io::Environment& environment, const Folders& folders, const std::string& opencl_library);

/// This process's environment, cleaned, with the folders added and the compilers' caches in `folders.cache`.
io::Environment core_environment(const Folders& folders, const std::string& opencl_library);

/// Besides these, a core may read the system's programs and libraries, and those that its environment names.
struct Policy {
  /// Files or folders to read and execute. One that does not exist is skipped.
  std::vector<fs::path> readable;
  /// Folders, which must exist. List none that lies in another: a core could have replaced it with a link.
  std::vector<fs::path> writable;
  /// Cut out of any allowed folder that holds them. A path allowed inside one of these stays allowed. Home
  /// folders are hidden without being listed.
  std::vector<fs::path> hidden;
  /// As Gpu::opencl_library. What the driver needs from its installation becomes readable.
  std::string opencl_library;
  /// Opens the GPUs' device nodes.
  bool gpu = false;
  /// For a client of NVIDIA's MPS: the folder of its sockets. Before Landlock ABI 9, setting this lets the
  /// core connect to every Unix packet socket (not stream) that its user may.
  fs::path mps_directory;
};

/// Sets `spec.confinement`, so call it once the environment is final, and once for each launch. Applies as
/// much as `support` offers; whether that is enough is the caller's decision.
void confine(io::ProcessSpec& spec, const Policy& policy, const Support& support = sandbox_support());

}  // namespace pleat::sandbox
