#include "cuda/compiler.h"

#include <array>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include <openmm/OpenMMException.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"

#include "cuda/nvrtc.h"

namespace pleat::fast {
namespace {

std::string run_nvrtc(const std::string& source, int architecture) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const KernelFile& file : kernel_files()) {
    names.push_back(file.name);
    texts.push_back(file.text);
  }
  NvrtcProgram* program = nullptr;
  int error = nvrtcCreateProgram(&program, source.c_str(), "unit.cu", static_cast<int>(names.size()),
                                 texts.data(), names.data());
  const std::unique_ptr<NvrtcProgram*, decltype(&nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options{target.c_str(), "--std=c++20",      "--device-as-default-execution-space",
                           "--ftz=true",   "--prec-div=false", "--prec-sqrt=false"};
  if (error == 0) {
    error = nvrtcCompileProgram(program, options.size(), options.data());
  }
  std::size_t bytes = 0;
  if (error != 0) {
    nvrtcGetProgramLogSize(program, &bytes);
    std::vector<char> log(bytes + 1);
    nvrtcGetProgramLog(program, log.data());
    throw OpenMM::OpenMMException(fmt::format("Error compiling a kernel ({}): {}", error, log.data()));
  }
  nvrtcGetCUBINSize(program, &bytes);
  std::string image(bytes, '\0');
  nvrtcGetCUBIN(program, image.data());
  return image;
}

std::string digest(std::string_view text) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(text));
}

/// One file: the format and all that decides the machine code, then a digest of that code, then the code.
class CachedImage {
 public:
  CachedImage(const std::string& source, int architecture) {
    int major = 0;
    int minor = 0;
    nvrtcVersion(&major, &minor);
    key_ = fmt::format("1 NVRTC {}.{} sm_{}", major, minor, architecture);
    for (const KernelFile& file : kernel_files()) {
      key_ += " " + digest(file.text);
    }
    key_ += "\n" + source;
    if (const char* folder = std::getenv("OPENMM_CACHE_DIR")) {
      path_ = fs::path(folder) / fmt::format("fast-{}.cubin", digest(key_));
    }
  }

  std::optional<std::string> read() const {
    try {
      const std::string bytes = read_file(path_, std::uint64_t{256} << 20);
      std::string image = bytes.substr(std::min(bytes.size(), key_.size() + digest("").size()));
      return bytes.starts_with(key_ + digest(image)) ? std::optional(std::move(image)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Two cores may write it at once. What they garble fails its digest.
  void write(const std::string& image) const {
    try {
      if (!path_.empty()) {
        write_file_atomically(path_, key_ + digest(image) + image);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it costs only another compilation.
    }
  }

 private:
  std::string key_;
  fs::path path_;
};

}  // namespace

std::string compile(const std::string& source, int architecture) {
  const CachedImage cached(source, architecture);
  if (std::optional<std::string> image = cached.read()) {
    return std::move(*image);
  }
  std::string image = run_nvrtc(source, architecture);
  cached.write(image);
  return image;
}

}  // namespace pleat::fast
