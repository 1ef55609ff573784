// The options that were given, in config.xml and as flags.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pleat::config {

enum class SlotType { kCpu, kGpu };

/// Checked values by option name.
using Values = std::map<std::string, std::string, std::less<>>;

struct SlotConfig {
  int id = 0;
  SlotType type = SlotType::kCpu;
  Values values;
};

struct Config {
  /// Empty if no file was read.
  std::filesystem::path file;
  Values values;
  std::vector<SlotConfig> slots;
  /// What was skipped, and why.
  std::vector<std::string> warnings;
};

/// Throws one Error that lists every bad value with its line. Relative paths start from the file's folder.
Config parse_config(std::string_view text, const std::filesystem::path& file);

/// Reads the file that --config names, or else config.xml in the data directory if there is one, and lays the
/// other flags over it. Throws UsageError for a bad flag.
Config load_config(const std::vector<std::string>& flags);

/// Every option's effective value as a config.xml, with secrets masked.
std::string to_xml(const Config& config);

}  // namespace pleat::config
