// Where a unit is in its life. docs/architecture.md draws it.
#pragma once

#include <optional>
#include <variant>

namespace pleat::engine {

/// What the server is told.
enum class Delivery { kFinished, kFailed, kHandedBack, kDumped };
/// How a unit is to leave before it is finished.
enum class Departure {
  kHandBack,
  kDump,
  /// It is handed back although nothing went wrong, so it counts as no failure.
  kNotNeeded,
};

/// Not yet claimed: its core is fetched and tested first.
struct Offered {
  std::optional<Departure> departure;
};
struct Downloading {
  std::optional<Departure> departure;
};
struct Ready {
  std::optional<Departure> departure;
};
struct Sending {
  Delivery delivery = Delivery::kFinished;
  /// The one that led here, if any did.
  std::optional<Departure> departure;
};

using Stage = std::variant<Offered, Downloading, Ready, Sending>;
/// Names a stage, in the same order.
enum class Phase { kOffered, kDownloading, kReady, kSending };

/// From the three words in which a stage is stored. Only a unit that is being sent has a `delivery` of its
/// own.
Stage to_stage(Phase phase, std::optional<Delivery> delivery, std::optional<Departure> departure);

}  // namespace pleat::engine
