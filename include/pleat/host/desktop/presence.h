#pragma once

#include <optional>

#include "pleat/base/clock.h"

namespace pleat::host {

/// What is known about the people at the machine. Where nothing is, there is no Presence.
struct Presence {
  /// Absent while someone is using the machine, which includes watching a film.
  std::optional<MonoTime> idle_since;

  bool operator==(const Presence&) const = default;
};

}  // namespace pleat::host
