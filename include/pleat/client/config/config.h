// The options that were given: in config.xml, in PLEAT_* variables and as flags.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::config {

enum class SlotType { kCpu, kGpu };

inline constexpr int kMaxSlotId = 99;

/// Checked values by option name.
using Values = std::map<std::string, std::string, std::less<>>;

struct SlotConfig {
  int id = 0;
  SlotType type = SlotType::kCpu;
  Values values;
  /// Choices as they were written, which is how FAHClient reports them.
  Values spellings;

  bool operator==(const SlotConfig&) const = default;
};

/// A <lab> element.
struct LabConfig {
  std::string name;
  Values values;

  bool operator==(const LabConfig&) const = default;
};

/// A <machine> element: another daemon to watch and steer.
struct MachineConfig {
  /// HOST:PORT of its command socket.
  std::string address;
  std::string password;
};

inline constexpr std::size_t kMaxMachines = 200;

/// With the port, in lower case. Throws an Error with an example.
std::string check_machine_address(std::string_view text);

struct Config {
  /// Empty if no file was read.
  std::filesystem::path file;
  /// With `overrides` laid over them.
  Values values;
  std::vector<SlotConfig> slots;
  /// What was skipped, and why.
  std::vector<std::string> warnings;

  Values spellings;
  /// From flags and variables. They are never saved.
  Values overrides;
  /// Where the file is or would be, as an absolute path.
  std::filesystem::path home;
  /// The file's bytes.
  std::string text;
  std::vector<std::filesystem::path> included;
  /// Besides the main lab, whose options are among `values`.
  std::vector<LabConfig> labs;
  std::vector<MachineConfig> machines;
};

/// Throws one Error that lists every bad value with its line. Relative paths start from the file's folder.
/// Reads no other file, so <include> is an error.
Config parse_config(std::string_view text, const std::filesystem::path& file);

/// The file that load_config() reads, if it is there.
std::filesystem::path config_home(const std::vector<std::string>& flags);

enum class NamedFile { kMustExist, kMayBeNew };

/// Reads the file that --config or PLEAT_CONFIG names, or else config.xml in the data directory if there is
/// one. Variables win over it, and flags over those. Throws UsageError for a bad flag or variable.
Config load_config(const std::vector<std::string>& flags, NamedFile named = NamedFile::kMustExist);

/// What `base` would be if its file held `text`. Even if it throws, `sought` gets each file that an <include>
/// named.
Config with_text(const Config& base, std::string_view text,
                 std::vector<std::filesystem::path>* sought = nullptr);

enum class Listed { kAll, kGiven };

/// The effective values as a config.xml, with secrets masked.
std::string to_xml(const Config& config, Listed listed = Listed::kAll);

}  // namespace pleat::config
