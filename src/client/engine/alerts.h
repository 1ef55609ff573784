// When an alert starts and ends.
#pragma once

#include "scheduling/scheduler.h"
#include "turn.h"

namespace pleat::engine {

void tend_slot_alerts(Turn& turn, Slot& slot, const Allocation& allocation);
void tend_lab_alerts(Turn& turn);

}  // namespace pleat::engine
