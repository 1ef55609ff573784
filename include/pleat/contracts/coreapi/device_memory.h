#pragma once

#include <cstdint>

namespace pleat::coreapi {

/// Whether a card can hold that many simulations, by a generous estimate, and keep a quarter for other
/// programs.
constexpr bool fits_on_device(std::int64_t simulations, std::int64_t atoms, std::uint64_t memory_bytes) {
  return static_cast<std::uint64_t>(simulations * ((550 << 20) + 4096 * atoms)) <= memory_bytes / 4 * 3;
}

}  // namespace pleat::coreapi
