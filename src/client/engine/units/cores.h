// The reconciler's dealings with core processes.
#pragma once

#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {

struct LaunchManner {
  coreapi::Task task = coreapi::Task::kFold;
  bool held = false;
  int thread_percent = 0;
};

/// Whether it has neither a core nor a transfer.
bool is_idle(const Unit& unit);
void launch(Turn& turn, Unit& unit, const LaunchManner& manner);

/// Releases or launches the cores that the allocation calls for, as far as the device is free.
void start_cores(Turn& turn, const Slot& slot, const Allocation& allocation);
/// Stops those that it does not call for or that have stalled, and kills those that do not stop.
void stop_cores(Turn& turn, Slot& slot, const Allocation& allocation);

}  // namespace pleat::engine
