// Slots as version 8's resource groups, and a client's changes to groups as edits of the options.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "pleat/client/control/backend.h"

namespace pleat::web {

struct GroupConfig {
  bool on_idle = false;
  bool on_battery = false;
  bool keep_awake = false;
  bool paused = false;
  bool finish = false;
  bool beta = false;
  bool cuda = false;
  std::uint64_t key = 0;
  int cpus = 0;
  /// Those that are enabled.
  std::set<std::string> gpus;
};

struct Group {
  /// Absent for the default group of a daemon that has no slots.
  std::optional<engine::SlotStatus> slot;
  GroupConfig config;
};

/// Clients expect a default group, named "", so that is the first slot. The others are named as in the log:
/// FS01.
std::map<std::string, Group> describe_groups(control::Backend& backend, const engine::Status& status);

/// `wanted` holds every group that is to remain. A slot has one device, so a GPU or processors that a group
/// gains become a slot of their own, and a slot whose device no group wants is deleted. Throws if none would
/// be left.
std::vector<config::Edit> edits_for(const config::Values& values, const std::map<std::string, Group>& groups,
                                    const std::map<std::string, GroupConfig>& wanted);

}  // namespace pleat::web
