// Options as the front ends show them, in FAHClient's terms.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/client/config/config.h"
#include "pleat/client/config/options.h"

namespace pleat::config {

enum class Secrets {
  /// For the log, which people post, and for whoever may only watch. It also hides what may hold a key or a
  /// token.
  kPublic,
  /// Hides passwords, the passkey and the logins in URLs.
  kMasked,
  kShown,
};

struct ShownOption {
  std::string name;
  /// Absent, which PyON writes as None, if it is unset and has no default.
  std::optional<std::string> value;
  /// Whether the user gave it, there or outside the slot.
  bool is_set = false;
};

/// The effective value, in a slot or outside. A slot need not be declared; its machine-id is its id.
ShownOption show_option(const Config& config, std::optional<int> slot, const Option& option, Secrets secrets);
/// Every option, used or not: FAHClient 7.6's in its order, then the others.
std::vector<ShownOption> show_options(const Config& config, std::optional<int> slot, Secrets secrets);

std::string masked(const Option& option, const std::string& value, Secrets secrets);
/// Whether the log would hide any of the value, or of any of its values.
bool is_hidden(const Option& option, const std::string& value);
bool holds_secret(const Config& config);
bool holds_machine_password(const Config& config);
/// For Folding@home's front ends, which erase or refuse a passkey that is not hexadecimal.
std::string with_passkey_mask(const Option& option, std::string shown);

}  // namespace pleat::config
