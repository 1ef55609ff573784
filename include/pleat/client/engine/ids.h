#pragma once

#include <cstdint>
#include <string>

namespace pleat::engine {

using SlotId = int;
using RunId = std::uint64_t;
/// The id that v8 derives from the request's signature; also the name of the unit's folder.
using UnitId = std::string;
/// The fingerprint of a lab's root certificate.
using LabId = std::string;

/// Each lab numbers its own projects.
struct ProjectId {
  LabId lab;
  int number = 0;

  auto operator<=>(const ProjectId&) const = default;
};

}  // namespace pleat::engine
