// Runs a program as the daemon would run a core:
//   confined_run [--gpu] [--write DIR]... [--read PATH]... [--hide PATH]... [--opencl LIBRARY] [--mps DIR]
//                [--landlock-abi N] [--no-seccomp] [--unconfined] -- PROGRAM ARGUMENT...
// The first writable folder is the program's home and holds its caches.
#include <algorithm>
#include <cstdio>
#include <span>

#include <unistd.h>

#include "pleat/base/command_line.h"
#include "pleat/system/sandbox/sandbox.h"

namespace pleat {
namespace {

int run(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (end - dashes < 2) {
    throw UsageError("give the program's path after --");
  }
  CommandLine line({argv + 1, dashes});
  sandbox::Policy policy;
  sandbox::Support support = sandbox::sandbox_support();
  std::int64_t landlock_abi = support.landlock_abi;
  bool unconfined = false;
  auto& [readable, writable, hidden, opencl, gpu, mps] = policy;
  for (const auto& [name, paths] :
       {std::pair("--read", &readable), {"--write", &writable}, {"--hide", &hidden}}) {
    line.option(name, [list = paths](const std::string& path) { list->push_back(fs::absolute(path)); });
  }
  line.text("--opencl", opencl);
  line.flag("--gpu", gpu);
  line.text("--mps", mps);
  line.number("--landlock-abi", landlock_abi, 0, 99);
  line.flag("--no-seccomp", [&] { support.seccomp = false; });
  line.flag("--unconfined", unconfined);
  line.parse();
  support.landlock_abi = std::min(support.landlock_abi, static_cast<int>(landlock_abi));

  io::ProcessSpec spec{dashes[1], {dashes + 2, end}, sandbox::clean_environment(io::current_environment())};
  const OsHandle input(dup(0));
  const OsHandle output(dup(1));
  const OsHandle errors(dup(2));
  spec.input = &input;
  spec.output = &output;
  spec.errors = &errors;
  if (!policy.writable.empty()) {
    for (const char* name : {"HOME", "TMPDIR", "OPENMM_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"}) {
      spec.environment[name] = policy.writable.front();
    }
  }
  if (!policy.opencl_library.empty()) {
    spec.environment["OCL_ICD_VENDORS"] = spec.environment["OCL_ICD_FILENAMES"] = policy.opencl_library;
  }
  policy.readable.push_back(spec.program);
  if (!unconfined) {
    sandbox::confine(spec, policy, support);
  }
  return io::Process(spec).wait().code;
}

}  // namespace
}  // namespace pleat

int main(int argc, char** argv) {
  try {
    return pleat::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "confined_run: %s\n", error.what());
    return 125;
  }
}
