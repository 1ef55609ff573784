// Runs a program as the daemon would run a core:
//   confined_run [--gpu] [--write DIR]... [--read PATH]... [--hide PATH]... [--opencl LIBRARY] [--mps DIR]
//                [--landlock-abi N] [--no-seccomp] [--unconfined] -- PROGRAM ARGUMENT...
// The first writable folder is the program's home and holds its caches.
#include <algorithm>
#include <cstdio>
#include <span>

#include <unistd.h>

#include "pleat/base/arguments.h"
#include "pleat/system/sandbox/sandbox.h"

namespace pleat {
namespace {

/// Every value of an option that may be repeated.
std::vector<fs::path> paths(Arguments& arguments, std::span<char*> words, std::string_view name) {
  arguments.option(name);
  std::vector<fs::path> all;
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == name) {
      all.push_back(fs::absolute(words[i]));
    }
  }
  return all;
}

int run(int argc, char** argv) {
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (end - dashes < 2) {
    throw UsageError("give the program's path after --");
  }
  Arguments arguments(static_cast<int>(dashes - argv), argv);
  sandbox::Policy policy{paths(arguments, {argv, dashes}, "--read"),
                         paths(arguments, {argv, dashes}, "--write"),
                         paths(arguments, {argv, dashes}, "--hide"),
                         arguments.option("--opencl").value_or(""),
                         arguments.flag("--gpu"),
                         arguments.option("--mps").value_or("")};
  sandbox::Support support = sandbox::sandbox_support();
  support.landlock_abi = static_cast<int>(std::min<std::int64_t>(
      support.landlock_abi, arguments.integer_option("--landlock-abi", 0, 99).value_or(99)));
  support.seccomp = !arguments.flag("--no-seccomp") && support.seccomp;
  const bool unconfined = arguments.flag("--unconfined");
  arguments.finish();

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
