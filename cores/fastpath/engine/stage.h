// The pieces of a step, as the host plans them. Launching the same stages again does the same again.
#pragma once

#include <optional>
#include <variant>

#include "kernels/layout.h"

namespace pleat::fast {

/// The most stages that go to the card at once. It is for an integrator that makes many passes in a step.
constexpr std::size_t kLongestBatch = 400;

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
  bool with_derivatives = false;
  /// They go to the card ahead of their batch, so that one graph serves whatever they are.
  Values globals{};

  bool operator==(const Evaluation& other) const {
    return rebuilds == other.rebuilds && with_energy == other.with_energy &&
           with_derivatives == other.with_derivatives;
  }
};

/// Goes between two passes that have no evaluation between them.
struct PassEnd {
  bool operator==(const PassEnd&) const = default;
};

/// Logs the latest energy for the host.
struct EnergyReading {
  bool operator==(const EnergyReading&) const = default;
};

struct VolumeProposal {
  bool operator==(const VolumeProposal&) const = default;
};

struct VolumeVerdict {
  Bath bath{};

  bool operator==(const VolumeVerdict&) const = default;
};

using Stage = std::variant<Pass, Evaluation, Rebuild, PassEnd, EnergyReading, VolumeProposal, VolumeVerdict>;

}  // namespace pleat::fast
