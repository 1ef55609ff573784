// Finds the slips that people make in XML. The parser lets some pass, and notices others many lines later.
#pragma once

#include <optional>
#include <string>

namespace pleat::config {

struct Slip {
  std::size_t offset = 0;
  /// With the remedy. It quotes no value, since that may be a secret.
  std::string cause;
};

/// The first slip, if any. Meanwhile it gives each closing tag the letter case of its opening tag.
std::optional<Slip> find_slip(std::string& text);

}  // namespace pleat::config
