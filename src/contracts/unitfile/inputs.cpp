#include "pleat/contracts/unitfile/inputs.h"

#include "pleat/base/archive/compression.h"
#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat::unitfile {
namespace {

/// Room for a list of a million atom indices, twice.
constexpr std::uint64_t kMaxSettingsBytes = 16 * limits::kMiB;

fs::path find_one(const fs::path& folder, const std::string& name) {
  fs::path found = find_input(folder, name);
  if (found.empty()) {
    throw Error("{} has no {} (plain, .bz2 or .gz)", folder.string(), name);
  }
  return found;
}

}  // namespace

fs::path find_input(const fs::path& folder, const std::string& name) {
  fs::path found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& candidate = entry.path();
    const std::string lower = to_lower(candidate.filename().string());
    if ((lower != name && lower != name + ".bz2" && lower != name + ".gz") || !entry.is_regular_file()) {
      continue;
    }
    if (!found.empty()) {
      throw Error("{} holds both {} and {}; remove one of them", folder.string(),
                  std::min(found, candidate).filename().string(),
                  std::max(found, candidate).filename().string());
    }
    found = candidate;
  }
  return found;
}

Inputs find_inputs(const fs::path& folder) {
  std::error_code error;
  if (const fs::directory_iterator entries(folder, error); error == std::errc::permission_denied) {
    throw SystemError(error.value(), "cannot read " + folder.string());
  }
  if (error) {
    throw Error(
        "{} is not a folder; give the folder that holds core.xml, system.xml, integrator.xml and state.xml",
        folder.string());
  }
  return {find_one(folder, "core.xml"), find_one(folder, "system.xml"), find_one(folder, "integrator.xml"),
          find_one(folder, "state.xml")};
}

std::string read_input(const fs::path& file, std::uint64_t limit) {
  InputFile input(file);
  const archive::Compression compression = archive::compression_of(file.string());
  // It is measured first, so that one that is too large takes no memory.
  auto count = [&, size = std::uint64_t{0}](std::uint64_t more) mutable {
    size += more;
    if (size > limit) {
      throw Error("{} is larger than the limit of {}", file.string(), format_size(limit));
    }
  };
  if (compression == archive::Compression::kNone) {
    count(input.size());
  } else {
    archive::Decompressor text(input, compression, file.string());
    FunctionSink counter([&](std::string_view bytes) { count(bytes.size()); });
    copy_stream(text, counter);
    input.seek(0);
  }
  archive::Decompressor text(input, compression, file.string());
  return read_all(text, limit, file.string());
}

Settings read_settings(const Inputs& inputs, std::optional<std::int64_t> steps) {
  return parse_settings(read_input(inputs.core, kMaxSettingsBytes), inputs.core.string(), steps);
}

}  // namespace pleat::unitfile
