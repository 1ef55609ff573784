// The pieces of a step, as the host plans them. Launching the same stages again does the same again.
#pragma once

#include <optional>
#include <variant>

#include "kernels/layout.h"

namespace pleat::fast {

/// Sorts the atoms by their references, and lists their pairs.
struct Rebuild {
  RebuildReason reason = RebuildReason::kScheduled;

  bool operator==(const Rebuild&) const = default;
};

/// Adds up the forces at the published positions. It is the only stage that can halt the card.
struct Evaluation {
  /// It first rebuilds the list, as scheduled.
  bool rebuilds = false;
  bool with_energy = false;
  Values globals{};

  bool operator==(const Evaluation&) const = default;
};

/// Goes between two passes that have no evaluation between them.
struct PassEnd {
  bool operator==(const PassEnd&) const = default;
};

struct VolumeProposal {
  bool operator==(const VolumeProposal&) const = default;
};

struct VolumeVerdict {
  Bath bath{};

  bool operator==(const VolumeVerdict&) const = default;
};

using Stage = std::variant<Pass, Evaluation, Rebuild, PassEnd, VolumeProposal, VolumeVerdict>;

}  // namespace pleat::fast
