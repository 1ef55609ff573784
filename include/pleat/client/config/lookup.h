// Reads checked values by name, to make the Settings and to show or edit the options as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/client/config/config.h"

namespace pleat::config {

/// Finds an option in a slot, then outside it, then in the table. It keeps references to its arguments.
class Lookup {
 public:
  explicit Lookup(const Values& daemon) : Lookup(daemon, daemon) {}
  Lookup(const Values& slot, const Values& daemon) : slot_(slot), daemon_(daemon) {}

  /// Whether the user gave it.
  bool is_set(std::string_view name) const { return slot_.contains(name) || daemon_.contains(name); }
  std::string text(std::string_view name) const;
  bool flag(std::string_view name) const { return text(name) == "true"; }
  int integer(std::string_view name) const;
  Duration seconds(std::string_view name) const { return std::chrono::seconds(integer(name)); }
  std::vector<std::string> list(std::string_view name) const;
  /// Nothing when it is unset, negative or no number.
  std::optional<int> index(std::string_view name) const;

 private:
  const Values& slot_;
  const Values& daemon_;
};

}  // namespace pleat::config
