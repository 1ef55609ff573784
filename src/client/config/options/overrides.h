// The options that come from flags and PLEAT_* variables.
#pragma once

#include "pleat/client/config/config.h"
#include "pleat/client/config/options.h"

namespace pleat::config {

struct Overrides {
  /// The config.xml that was asked for, if any.
  std::filesystem::path file;
  Values values;
  std::vector<std::string> warnings;
};

/// Throws UsageError.
Overrides read_overrides(const std::vector<std::string>& flags);

/// check_value(), with a relative path made to start from `base`.
std::string resolve_value(const Option& option, std::string_view text, const std::filesystem::path& base);
/// "x is accepted and unused..."
std::string describe_unused(const Option& option);

}  // namespace pleat::config
