#pragma once

#include "input/unit.h"
#include "output/recorder.h"
#include "simulation.h"

namespace pleat::core {

/// Steps to the end of the unit in short slices, and hands frames and snapshots to the recorder. Between
/// slices it obeys the client. Returns false if it was told to stop first. Either way the last step is with
/// the recorder, to be saved at once.
bool run_steps(const Session& session, const Unit& unit, const Model& model, Simulation& simulation,
               const Outputs& outputs, Recorder& recorder);

/// Logs "Completed N out of M steps (P%)" and updates the progress file.
void log_progress(CoreLog& log, std::int64_t step, std::int64_t total);

}  // namespace pleat::core
