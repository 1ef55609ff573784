// Stands in for NVRTC. It builds the same source into a library for the host, and gives that library's path
// as the machine code. The libraries are kept in the build folder. NOLINTBEGIN(readability-identifier-naming)
#include <cstdlib>
#include <cstring>
#include <utility>

#include "pleat/base/error.h"
#include "pleat/base/files.h"

#include "cuda/nvrtc.h"

struct NvrtcProgram {
  std::string source;
  std::map<std::string, std::string> headers;
  std::string library;
  std::string log;
};

namespace {

using namespace pleat;

/// One line for each kernel in the files that the source includes.
std::string entries(const NvrtcProgram& program) {
  std::string lines;
  for (const auto& [name, text] : program.headers) {
    for (std::size_t at = 0; program.source.find('"' + name + '"') != std::string::npos &&
                             (at = text.find("__global__", at + 1)) != std::string::npos;) {
      at = text.find("(const ", at);
      const std::size_t begin = text.find_last_of(" \n", at) + 1;
      lines += fmt::format("EMULATED_KERNEL({})\n", text.substr(begin, at - begin));
    }
  }
  return lines;
}

bool build(NvrtcProgram& program) {
  const fs::path emulator = EMULATOR_SOURCE;
  std::string all = program.source + read_file(emulator / "prelude.h") + read_file(emulator / "threads.h");
  for (const auto& [name, text] : program.headers) {
    all += text;
  }
  program.library = fmt::format("{}/{:016x}.so", EMULATOR_CACHE, std::hash<std::string>()(all));
  if (fs::exists(program.library)) {
    return true;
  }
  make_directories(EMULATOR_CACHE);
  const TemporaryDirectory folder(EMULATOR_CACHE);
  for (const auto& [name, text] : program.headers) {
    OutputFile(folder.path() / name).write(text);
  }
  OutputFile(folder.path() / "unit.cpp").write(program.source + entries(program));
  const std::string command = fmt::format(
      "cd '{}' && env -u LD_LIBRARY_PATH -u LD_PRELOAD '{}' -std=c++20 -O1 -fwrapv -fno-strict-aliasing "
      "-fno-math-errno "
      "-fvisibility=hidden -mtls-dialect=gnu2 -shared -fPIC -I. -include '{}/prelude.h' unit.cpp -o unit.so "
      "2>log",
      folder.path().string(), EMULATOR_COMPILER, emulator.string());
  // NOLINTNEXTLINE(bugprone-command-processor): every word is the build's own.
  if (std::system(command.c_str()) != 0) {
    program.log = read_file(folder.path() / "log");
    return false;
  }
  fs::rename(folder.path() / "unit.so", program.library);
  return true;
}

}  // namespace

int nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return 0;
}

int nvrtcCreateProgram(NvrtcProgram** program, const char* source, const char* /*name*/, int header_count,
                       const char* const* headers, const char* const* header_names) {
  *program = new NvrtcProgram{source};
  for (int i = 0; i < header_count; ++i) {
    (*program)->headers[header_names[i]] = headers[i];
  }
  return 0;
}

int nvrtcCompileProgram(NvrtcProgram* program, int /*option_count*/, const char* const* /*options*/) {
  return build(*program) ? 0 : 6;
}

int nvrtcGetProgramLogSize(NvrtcProgram* program, std::size_t* bytes) {
  *bytes = program->log.size() + 1;
  return 0;
}

int nvrtcGetProgramLog(NvrtcProgram* program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return 0;
}

int nvrtcGetCUBINSize(NvrtcProgram* program, std::size_t* bytes) {
  *bytes = program->library.size() + 1;
  return 0;
}

int nvrtcGetCUBIN(NvrtcProgram* program, char* image) {
  std::memcpy(image, program->library.c_str(), program->library.size() + 1);
  return 0;
}

int nvrtcDestroyProgram(NvrtcProgram** program) {
  delete std::exchange(*program, nullptr);
  return 0;
}

// NOLINTEND(readability-identifier-naming)
