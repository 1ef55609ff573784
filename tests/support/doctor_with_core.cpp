// `pleatctl doctor`, against a core that need not exist: doctor_with_core [--core core.json]
// [--data-directory DIR] ...
#include <cstdio>

#include "pleat/host/gpus/probe.h"

#include "doctor_command.h"

int main(int argc, char** argv) {
  using namespace pleat;
  if (const std::optional<int> code = host::run_probe_if_asked(argc, argv)) {
    return *code;
  }
  try {
    Arguments arguments(argc, argv);
    std::optional<coreapi::Manifest> core;
    if (const std::optional<std::string> file = arguments.option("--core")) {
      core = coreapi::decode_manifest(read_file(*file), *file);
    }
    return doctor_command(arguments, arguments.option("--data-directory"), core);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
