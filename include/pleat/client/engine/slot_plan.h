// Makes slots out of the configuration and the devices.
#pragma once

#include "pleat/client/config/settings.h"
#include "pleat/client/engine/state.h"
#include "pleat/host/gpus/devices.h"

namespace pleat::engine {

/// A slot, with what is needed to ask for its work and launch its cores.
struct PlannedSlot {
  SlotSpec spec;
  config::SlotSettings settings;
  std::optional<host::Gpu> gpu;
  int cpus = 0;
  /// Whether its cores must sleep while they wait for the GPU; absent to have them do so on a laptop.
  std::optional<bool> blocking_sync;
  bool fast_path = true;
};

/// Declared slots are matched to cards. With none declared, each card gets a slot, and the processor gets one
/// if no card has a driver; `known` keeps those slots' ids the same when cards come and go. The processors
/// and `memory_bytes` bound how many units a GPU folds at once.
std::vector<PlannedSlot> plan_slots(const config::Settings& settings, const host::Inventory& inventory,
                                    int usable_cpus, const std::map<SlotId, Slot>& known,
                                    std::uint64_t memory_bytes = 0);

/// `lab_ids` are those of `settings.labs`, in order.
Policy to_policy(const config::Settings& settings, const std::vector<LabId>& lab_ids);

}  // namespace pleat::engine
