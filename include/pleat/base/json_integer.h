#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>

#include "pleat/base/json.h"

namespace pleat {

/// A member of JSON from outside; throws, naming `what`, unless it is an integer that fits. The library's own
/// conversion is a cast, which wraps a large integer and is undefined for a large fraction.
template <typename Integer>
Integer integer_at(const Json& object, const char* name, std::string_view what) {
  const Json& value = object.at(name);
  const bool fits = value.is_number_unsigned()
                        ? std::in_range<Integer>(value.get<std::uint64_t>())
                        : value.is_number_integer() && std::in_range<Integer>(value.get<std::int64_t>());
  if (!fits) {
    throw Error("{} is malformed: '{}' is not a whole number from {} to {}", what, name,
                std::numeric_limits<Integer>::min(), std::numeric_limits<Integer>::max());
  }
  return value.get<Integer>();
}

}  // namespace pleat
