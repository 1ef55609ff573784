#pragma once

#include <string_view>

namespace pleat {

/// Pleat's release, such as "0.1.0".
std::string_view version();

/// The Folding@home client release whose protocol Pleat speaks; cores and v8's front ends are told this one.
inline constexpr std::string_view kV8Version = "8.5.7";

}  // namespace pleat
