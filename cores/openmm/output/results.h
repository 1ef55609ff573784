// Packs wuresults_01.dat. Each function expects the outputs to end at the step that it is given.
#pragma once

#include "simulation/start.h"

namespace pleat::core {

void pack_finished(const Session& session, const Unit& unit, const Checkpoint& last);

/// The state to go on from and the outputs so far; at step 0, only the logs.
void pack_hand_back(const Session& session, const Unit& unit, const Start& start);

/// The logs. `unit` is null if it could not be opened.
void pack_failed(const Session& session, const Unit* unit, std::int64_t step, const std::string& reason);

}  // namespace pleat::core
