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
    CommandLine own({argv + 1, argv + argc});
    std::optional<coreapi::Manifest> core;
    std::optional<fs::path> data;
    own.option("--core",
               [&](const std::string& file) { core = coreapi::decode_manifest(read_file(file), file); });
    own.text("--data-directory", data);
    CommandLine line(own.parse_known());
    return doctor_command(line, data, core);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
