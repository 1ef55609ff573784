#include "groups.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"

namespace pleat::web {
namespace {

using config::SetOption;
using config::SlotType;

GroupConfig config_of(const config::Lookup& option) {
  return {.on_idle = option.flag("idle"),
          .on_battery = !option.flag("pause-on-battery"),
          .keep_awake = option.flag("disable-sleep-when-active"),
          .beta = option.text("client-type") == "beta",
          .cuda = option.flag("cuda"),
          .key = parse_number<std::uint64_t>(option.text("project-key")).value_or(0)};
}

/// Clients send every member back, and only those that changed may be written.
std::vector<SetOption> changed_options(std::optional<int> slot, const GroupConfig& before,
                                       const GroupConfig& after) {
  std::vector<SetOption> options;
  const auto compare = [&](const char* name, auto old_value, auto value) {
    if (old_value != value) {
      options.push_back({slot, name, fmt::format("{}", value)});
    }
  };
  compare("idle", before.on_idle, after.on_idle);
  compare("pause-on-battery", !before.on_battery, !after.on_battery);
  compare("disable-sleep-when-active", before.keep_awake, after.keep_awake);
  compare("cuda", before.cuda, after.cuda);
  compare("project-key", before.key, after.key);
  if (before.beta != after.beta) {
    options.push_back({slot, "client-type", after.beta ? "beta" : "normal"});
  }
  return options;
}

/// The devices that groups want and that have no slot yet.
struct Wishes {
  std::map<std::string, GroupConfig> gpus;
  std::optional<GroupConfig> cpus;
};

Wishes wishes_in(const std::map<std::string, Group>& groups,
                 const std::map<std::string, GroupConfig>& wanted) {
  Wishes wishes;
  for (const auto& [name, config] : wanted) {
    for (const std::string& gpu : config.gpus) {
      wishes.gpus.emplace(gpu, config);
    }
    if (config.cpus > 0 && (!groups.contains(name) || groups.at(name).config.cpus == 0)) {
      wishes.cpus = config;
    }
  }
  return wishes;
}

}  // namespace

std::map<std::string, Group> describe_groups(control::Backend& backend, const engine::Status& status) {
  const config::Values& values = backend.options().config().values;
  const auto& slots = backend.options().config().slots;
  std::map<std::string, Group> groups;
  for (const engine::SlotStatus& slot : status.slots) {
    const auto plan = backend.planned_slots().find(slot.id);
    const bool is_planned = plan != backend.planned_slots().end();
    const auto declared = std::ranges::find(slots, slot.id, [](const auto& one) { return one.id; });
    GroupConfig config = config_of({declared != slots.end() ? declared->values : values, values});
    // Version 8 turns a finished group into a paused one.
    config.finish = slot.intent == engine::Intent::kFinish &&
                    std::ranges::any_of(status.units, [&](const engine::UnitStatus& unit) {
                      return unit.record.slot == slot.id;
                    });
    config.paused = slot.intent != engine::Intent::kFold && !config.finish;
    if (slot.type == SlotType::kGpu) {
      config.gpus = {slot.device};
    } else {
      config.cpus = std::max(1, is_planned ? plan->second.cpus : 0);
    }
    const std::string name = groups.empty() ? "" : fmt::format("FS{:02}", slot.id);
    groups[name] = {slot, config};
  }
  groups.emplace("", Group{std::nullopt, config_of(config::Lookup(values))});
  return groups;
}

std::vector<config::Edit> edits_for(const config::Values& values, const std::map<std::string, Group>& groups,
                                    const std::map<std::string, GroupConfig>& wanted) {
  Wishes wishes = wishes_in(groups, wanted);
  std::vector<config::Edit> edits;
  std::vector<config::Edit> deletions;
  bool leaves_a_slot = false;
  for (const auto& [name, group] : groups) {
    const std::optional<int> id = group.slot ? std::optional(group.slot->id) : std::nullopt;
    const GroupConfig* after = wanted.contains(name) ? &wanted.at(name) : nullptr;
    if (group.slot && group.slot->type == SlotType::kCpu) {
      const GroupConfig cpus =
          std::exchange(wishes.cpus, std::nullopt).value_or(after != nullptr ? *after : GroupConfig{});
      if (cpus.cpus == 0) {
        deletions.emplace_back(config::DeleteSlot{*id});
        continue;
      }
      if (cpus.cpus != group.config.cpus) {
        edits.emplace_back(SetOption{id, "cpus", std::to_string(cpus.cpus)});
      }
    } else if (group.slot && wishes.gpus.erase(group.slot->device) == 0 &&
               (after == nullptr || !after->gpus.contains(group.slot->device))) {
      deletions.emplace_back(config::DeleteSlot{*id});
      continue;
    }
    leaves_a_slot = leaves_a_slot || group.slot;
    for (const SetOption& option :
         changed_options(id, group.config, after != nullptr ? *after : group.config)) {
      edits.emplace_back(option);
    }
  }
  const auto add = [&](SlotType type, const GroupConfig& config, const SetOption& device) {
    config::AddSlot slot{type, changed_options(std::nullopt, config_of(config::Lookup(values)), config)};
    slot.options.push_back(device);
    edits.emplace_back(std::move(slot));
    leaves_a_slot = true;
  };
  for (const auto& [gpu, config] : wishes.gpus) {
    add(SlotType::kGpu, config, {std::nullopt, "gpu-id", gpu});
  }
  if (wishes.cpus) {
    add(SlotType::kCpu, *wishes.cpus, {std::nullopt, "cpus", std::to_string(wishes.cpus->cpus)});
  }
  if (!deletions.empty() && !leaves_a_slot) {
    throw Error("that would leave no device to fold on; pause instead");
  }
  edits.insert(edits.end(), deletions.begin(), deletions.end());
  return edits;
}

}  // namespace pleat::web
