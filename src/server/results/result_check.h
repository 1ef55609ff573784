// What a result must pass before anything is built on it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pleat/base/error.h"
#include "pleat/contracts/unitfile/result.h"
#include "pleat/contracts/unitfile/settings.h"
#include "pleat/server/database/records.h"

#include "run_physics.h"

namespace pleat::server {

struct Expectation {
  unitfile::Coordinates coordinates;
  const unitfile::Settings& settings;
  const RunPhysics& physics;
  /// Nothing if the server has lost the unit's first state.
  std::optional<Origin> origin;
  const Recipe& recipe;
};

/// The result was made on a platform, or at a precision, that the project does not allow. That says nothing
/// about the unit.
class NotAllowed : public Error {
 public:
  using Error::Error;
};

// A SystemError is this machine's fault; any other Error is the result's.
/// For every result, even a failed one.
void check_names(const unitfile::OpenedResult& result);
void check_finished(const unitfile::OpenedResult& result, const Expectation& expected);
void check_handed_back(const unitfile::OpenedResult& result, const Expectation& expected);

}  // namespace pleat::server
