#include "pleat/client/engine/slot_plan.h"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "pleat/base/text.h"
#include "pleat/system/net/url.h"

namespace pleat::engine {
namespace {

constexpr const char* kCpuDevice = "cpu";

bool answers_to(const host::Gpu& gpu, std::string_view name) {
  const std::string wanted = to_lower(name);
  // nvidia-smi prints "GPU-" before a UUID, and lspci leaves out a PCI domain of 0.
  return wanted == to_lower(gpu.id) ||
         (!gpu.uuid.empty() && (wanted == gpu.uuid || wanted == "gpu-" + gpu.uuid)) ||
         (!gpu.pci.empty() &&
          (wanted == gpu.pci || "0000:" + wanted == gpu.pci || wanted == "0000" + gpu.pci));
}

/// Part 1 of DDDD:BB:SS.F is the bus, and part 2 the slot.
std::optional<int> pci_part(const host::Gpu& gpu, std::size_t index) {
  const std::vector<std::string> parts = split(gpu.pci, ":.");
  int value = 0;
  if (parts.size() != 4) {
    return std::nullopt;
  }
  std::from_chars(parts[index].data(), parts[index].data() + parts[index].size(), value, 16);
  return value;
}

bool names_a_card(const config::SlotSettings& slot) {
  return !slot.gpu_id.empty() || slot.pci_bus || slot.gpu_index || slot.cuda_index || slot.opencl_index;
}

bool is_the_card(const config::SlotSettings& slot, const host::Gpu& gpu, int index) {
  if (!slot.gpu_id.empty()) {
    return answers_to(gpu, slot.gpu_id);
  }
  if (slot.pci_bus) {
    return pci_part(gpu, 1) == slot.pci_bus && (!slot.pci_slot || pci_part(gpu, 2) == slot.pci_slot);
  }
  if (slot.gpu_index) {
    return slot.gpu_index == index;
  }
  if (slot.cuda_index) {
    return gpu.cuda && gpu.cuda->device_index == slot.cuda_index;
  }
  return gpu.opencl && gpu.opencl->device_index == slot.opencl_index;
}

Reason why_unusable(const host::Gpu& gpu, const host::Inventory& inventory) {
  if (gpu.usable()) {
    return {"cuda is false, and this card has no other platform",
            "Set cuda to true, or install its OpenCL driver"};
  }
  const std::vector<host::Problem>& problems = gpu.problems.empty() ? inventory.problems : gpu.problems;
  return problems.empty() ? Reason{"no driver offers this card", "Run pleatctl doctor"}
                          : Reason{problems.front().cause, problems.front().fix};
}

PlannedSlot blank_slot(SlotId id, SlotType type, const config::SlotSettings& settings) {
  return {.spec = {.id = id,
                   .type = type,
                   .pause_on_start = settings.pause_on_start,
                   .max_units = settings.max_units,
                   .next_unit_percentage = settings.next_unit_percentage},
          .settings = settings};
}

PlannedSlot gpu_slot(SlotId id, const config::SlotSettings& settings, const host::Gpu& card,
                     const host::Inventory& inventory) {
  PlannedSlot slot = blank_slot(id, SlotType::kGpu, settings);
  host::Gpu& gpu = slot.gpu.emplace(card);
  if (!settings.cuda) {
    gpu.cuda.reset();
  }
  slot.spec.device = gpu.id;
  slot.spec.description =
      fmt::format("gpu:{}:{} {}", pci_part(gpu, 1).value_or(0), pci_part(gpu, 2).value_or(0), gpu.name);
  slot.spec.fingerprint =
      fmt::format("{} {} {}{}", gpu.id, gpu.uuid, gpu.driver_fingerprint, settings.cuda ? "" : " no-cuda");
  if (!gpu.usable()) {
    slot.spec.unavailable = why_unusable(card, inventory);
  }
  return slot;
}

PlannedSlot cpu_slot(SlotId id, const config::SlotSettings& settings, int usable_cpus) {
  PlannedSlot slot = blank_slot(id, SlotType::kCpu, settings);
  const int share = settings.power == config::Power::kLight    ? usable_cpus / 2
                    : settings.power == config::Power::kMedium ? usable_cpus * 3 / 4
                                                               : usable_cpus - (usable_cpus > 2 ? 1 : 0);
  slot.cpus = settings.cpus > 0 ? std::min(settings.cpus, usable_cpus) : std::max(1, share);
  slot.spec.device = slot.spec.fingerprint = kCpuDevice;
  slot.spec.description = fmt::format("cpu:{}", slot.cpus);
  return slot;
}

PlannedSlot slot_without_card(const config::DeclaredSlot& declared) {
  PlannedSlot slot = blank_slot(declared.id, SlotType::kGpu, declared.settings);
  slot.spec.description = "gpu:absent";
  slot.spec.unavailable =
      Reason{names_a_card(declared.settings)
                 ? "the GPU that this slot names is absent, left out, or used by another slot"
                 : "there is no free GPU for this slot",
             "Run pleatctl doctor to see the GPUs, and mend or remove the slot in config.xml"};
  return slot;
}

class Planner {
 public:
  Planner(const config::Settings& settings, const host::Inventory& inventory, int usable_cpus)
      : settings_(settings), inventory_(inventory), usable_cpus_(usable_cpus) {
    for (const host::Gpu& gpu : inventory.gpus) {
      if (std::ranges::any_of(settings.exclude_gpus,
                              [&](const std::string& name) { return answers_to(gpu, name); })) {
        taken_.insert(gpu.id);
      }
    }
  }

  std::vector<PlannedSlot> declared() {
    // Slots that name their card choose first.
    std::vector<config::DeclaredSlot> order = settings_.slots;
    std::ranges::sort(order, {},
                      [](const auto& slot) { return std::pair(!names_a_card(slot.settings), slot.id); });
    std::vector<PlannedSlot> slots;
    for (const config::DeclaredSlot& slot : order) {
      if (slot.type == SlotType::kCpu) {
        slots.push_back(cpu_slot(slot.id, slot.settings, usable_cpus_));
      } else if (const host::Gpu* gpu = take_card(slot.settings)) {
        slots.push_back(gpu_slot(slot.id, slot.settings, *gpu, inventory_));
      } else {
        slots.push_back(slot_without_card(slot));
      }
    }
    return slots;
  }

  std::vector<PlannedSlot> automatic(const std::map<SlotId, Slot>& known) {
    for (const auto& [id, slot] : known) {
      if (!slot.device.empty()) {
        ids_.emplace(slot.device, id);
      }
    }
    std::vector<PlannedSlot> slots;
    for (const host::Gpu& gpu : inventory_.gpus) {
      if (settings_.gpu && !taken_.contains(gpu.id)) {
        slots.push_back(gpu_slot(id_of(gpu.id), settings_.automatic_slot, gpu, inventory_));
      }
    }
    // A card whose driver has broken is waited for. One that never had a driver, as is common with the
    // graphics built into a processor, does not count.
    const bool has_gpu = std::ranges::any_of(slots, [&](const PlannedSlot& slot) {
      const auto before = known.find(slot.spec.id);
      return !slot.spec.unavailable || (before != known.end() && !before->second.last_core.empty()) ||
             !std::ranges::all_of(slot.gpu->problems, &host::Problem::is_absence);
    });
    if (settings_.smp && (!has_gpu || ids_.contains(kCpuDevice))) {
      slots.push_back(cpu_slot(id_of(kCpuDevice), settings_.automatic_slot, usable_cpus_));
      slots.back().spec.retiring = has_gpu;
    }
    return slots;
  }

 private:
  const host::Gpu* take_card(const config::SlotSettings& slot) {
    const host::Gpu* best = nullptr;
    for (const host::Gpu& gpu : inventory_.gpus) {
      const bool fits =
          !names_a_card(slot) || is_the_card(slot, gpu, static_cast<int>(&gpu - inventory_.gpus.data()));
      if (fits && !taken_.contains(gpu.id) && (best == nullptr || (gpu.usable() && !best->usable()))) {
        best = &gpu;
      }
    }
    if (best != nullptr) {
      taken_.insert(best->id);
    }
    return best;
  }

  SlotId id_of(const std::string& device) {
    SlotId free = 0;
    while (std::ranges::any_of(ids_, [&](const auto& entry) { return entry.second == free; })) {
      ++free;
    }
    return ids_.emplace(device, free).first->second;
  }

  const config::Settings& settings_;
  const host::Inventory& inventory_;
  int usable_cpus_;
  std::set<std::string> taken_;
  std::map<std::string, SlotId> ids_;
};

void add_rules(PlannedSlot& slot) {
  const config::SlotSettings& settings = slot.settings;
  slot.spec.rules = settings.rules(slot.spec.type);
  slot.blocking_sync = slot.gpu ? settings.blocking_sync : false;
  slot.fast_path = !slot.gpu || settings.fast_path;
  slot.spec.launch_options = {slot.cpus, settings.core_priority, slot.blocking_sync, slot.fast_path};
}

/// What the CPU slots and the rest of the machine leave is divided evenly among the GPUs.
void divide_machine(std::vector<PlannedSlot>& slots, int cpus, std::uint64_t memory_bytes) {
  int gpus = 0;
  for (const PlannedSlot& slot : slots) {
    cpus -= slot.spec.retiring ? 0 : slot.cpus;
    gpus += slot.gpu ? 1 : 0;
  }
  for (PlannedSlot& slot : slots) {
    if (slot.gpu && slot.gpu->cuda) {
      // Cores that rest would only fill each other's rests.
      slot.spec.sharing = {slot.spec.rules.usage_percent < 100 ? 1 : slot.settings.units_per_gpu,
                           (cpus - 1) / std::max(1, gpus), memory_bytes / std::max(1, gpus),
                           slot.gpu->cuda->memory_bytes};
    }
    if (slot.gpu && !slot.blocking_sync && cpus <= gpus) {
      slot.blocking_sync = true;
    }
  }
}

}  // namespace

std::vector<PlannedSlot> plan_slots(const config::Settings& settings, const host::Inventory& inventory,
                                    int usable_cpus, const std::map<SlotId, Slot>& known,
                                    std::uint64_t memory_bytes) {
  Planner planner(settings, inventory, usable_cpus);
  std::vector<PlannedSlot> slots = settings.slots.empty() ? planner.automatic(known) : planner.declared();
  for (PlannedSlot& slot : slots) {
    add_rules(slot);
  }
  divide_machine(slots, usable_cpus, memory_bytes);
  return slots;
}

Policy to_policy(const config::Settings& settings, const std::vector<LabId>& lab_ids) {
  Policy policy{.max_units = settings.max_units,
                .exit_when_done = settings.exit_when_done,
                .max_unit_errors = settings.max_unit_errors,
                .max_shutdown_wait = settings.max_shutdown_wait,
                .stall_timeout = settings.stall_timeout,
                .batch = settings.batch,
                .data_directory = settings.data_directory.string(),
                .labs = {},
                .alert_after = settings.alerts.after};
  const Reason no_lab{"no lab is configured",
                      "Run pleatctl join, or set assignment-servers and trust-root in config.xml"};
  for (const config::LabSettings& lab : settings.labs) {
    LabSpec& spec = policy.labs.emplace_back(LabSpec{.id = lab_ids.at(policy.labs.size()),
                                                     .name = lab.name,
                                                     .share = lab.share,
                                                     .leaving = lab.leaving,
                                                     .user = lab.user,
                                                     .team = lab.team});
    if (lab.assignment_servers.empty()) {
      spec.cannot_fetch = no_lab;
      continue;
    }
    spec.url = net::Url::parse(lab.assignment_servers.front()).value_or(net::Url{}).origin();
    if (lab.lacks_identity) {
      spec.cannot_fetch = {"fold-anon is false, and no user, team or passkey is set",
                           "Set one of them, or set fold-anon to true"};
    }
  }
  if (std::ranges::all_of(policy.labs, [](const LabSpec& lab) { return lab.cannot_fetch.has_value(); })) {
    policy.cannot_fetch = policy.labs.empty() ? no_lab : policy.labs.front().cannot_fetch;
  }
  return policy;
}

}  // namespace pleat::engine
