// What the fuzz targets share. A target passes unless it crashes, trips a sanitizer, breaks a rule that it
// states with require(), or throws. Only attempt() forgives an exception, and only a pleat::Error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/error.h"
#include "pleat/base/files.h"

namespace pleat::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  /// Sound inputs to start from.
  Seeds (*seeds)();
};

std::vector<Target> base_targets();
std::vector<Target> control_targets();
std::vector<Target> file_targets();
std::vector<Target> lab_targets();
std::vector<Target> local_targets();
std::vector<Target> protocol_targets();

/// Aborts, so that libFuzzer saves the input.
void require(bool holds, const char* rule);
/// Text that is safe for one line of a log.
void require_printable(std::string_view text);

/// Nothing if the parser refuses its input.
template <typename Parse>
auto attempt(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Writes `bytes` in small pieces whose sizes depend on the bytes.
void write_in_pieces(std::string_view bytes, Sink& sink);
/// All that `produce` writes.
std::string written_by(const std::function<void(Sink&)>& produce);
/// Cuts at zero bytes, which no argument can hold.
std::vector<std::string> to_words(std::string_view input);

/// A path in a private folder, with nothing at it.
fs::path scratch_path(std::string_view name);
fs::path scratch_file(std::string_view name, std::string_view bytes);

}  // namespace pleat::fuzz
