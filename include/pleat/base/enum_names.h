// The spelling of an enumeration's values in messages and files.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "pleat/base/error.h"

namespace pleat {

/// `names` are in the order of the enumerators, which count from 0.
template <typename Enum, std::size_t Count>
struct EnumNames {
  std::array<std::string_view, Count> names;

  constexpr std::string_view of(Enum value) const { return names.at(static_cast<std::size_t>(value)); }

  constexpr std::optional<Enum> find(std::string_view name) const {
    for (std::size_t i = 0; i < Count; ++i) {
      if (names[i] == name) {
        return static_cast<Enum>(i);
      }
    }
    return std::nullopt;
  }

  Enum parse(std::string_view name) const {
    if (const std::optional<Enum> value = find(name)) {
      return *value;
    }
    throw Error("'{}' is not a value that this version of Pleat knows", name.substr(0, 80));
  }
};

}  // namespace pleat
