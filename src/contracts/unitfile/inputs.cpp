#include "pleat/contracts/unitfile/inputs.h"

#include "pleat/base/archive/compression.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"

namespace pleat::unitfile {
namespace {

/// Room for a list of a million atom indices, twice.
constexpr std::uint64_t kMaxSettingsBytes = 16 * limits::kMiB;

fs::path find_one(const fs::path& folder, const std::string& name) {
  fs::path found;
  for (const char* suffix : {"", ".bz2", ".gz"}) {
    const fs::path candidate = folder / (name + suffix);
    std::error_code ignored;
    if (!fs::is_regular_file(candidate, ignored)) {
      continue;
    }
    if (!found.empty()) {
      throw Error("{} holds both {} and {}; remove one of them", folder.string(), found.filename().string(),
                  candidate.filename().string());
    }
    found = candidate;
  }
  if (found.empty()) {
    throw Error("{} has no {} (plain, .bz2 or .gz)", folder.string(), name);
  }
  return found;
}

}  // namespace

Inputs find_inputs(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw Error(
        "{} is not a folder; give the folder that holds core.xml, system.xml, integrator.xml and state.xml",
        folder.string());
  }
  return {find_one(folder, "core.xml"), find_one(folder, "system.xml"), find_one(folder, "integrator.xml"),
          find_one(folder, "state.xml")};
}

std::string read_input(const fs::path& file, std::uint64_t limit) {
  InputFile input(file);
  archive::Decompressor text(input, archive::compression_of(file.string()), file.string());
  return read_all(text, limit, file.string());
}

Settings read_settings(const Inputs& inputs, std::optional<std::int64_t> steps) {
  return parse_settings(read_input(inputs.core, kMaxSettingsBytes), inputs.core.string(), steps);
}

}  // namespace pleat::unitfile
