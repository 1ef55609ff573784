// Where a launch takes up the unit.
#pragma once

#include <cstdint>
#include <optional>

#include "checkpoint/checkpoint_store.h"
#include "input/unit.h"
#include "platform/opening.h"

namespace pleat::core {

struct Start {
  std::optional<Checkpoint> checkpoint;
  /// Without a checkpoint: the state that another client handed back, else the unit's own.
  Snapshot saved;
  std::int64_t step = 0;
  /// In kelvin, if the first velocities are to be drawn.
  std::optional<double> velocity_temperature;
};

/// Reads the state to start from if there is no checkpoint, and cuts the outputs back to that step.
Start prepare_start(const Session& session, const Unit& unit, int atoms,
                    std::optional<Checkpoint> checkpoint);

/// Opens a platform that passes the state tests at the start and, on a GPU, after some trial steps, which are
/// then undone. Throws as open_simulation() does.
std::unique_ptr<Simulation> start_simulation(const Session& session, const Unit& unit, const Model& model,
                                             const Start& start, StateTester& tester,
                                             FastPathRecord& fast_path);

}  // namespace pleat::core
