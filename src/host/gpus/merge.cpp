// Makes one card of the views that PCI, CUDA, HIP and each OpenCL driver have of it.
//
// Views belong together when a UUID or a PCI address says so, never because of a name or an index. A view
// that shares neither with any card joins one only when there is just one that it could be. Otherwise it
// stands alone or, if it could be a card that already folds, is left out: two slots on one card are slower
// than one.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include <fmt/core.h>

#include "pleat/base/text.h"
#include "pleat/system/gpuapi/identity.h"

#include "findings.h"

namespace pleat::host {
namespace {

using gpuapi::Device;

bool same(const std::string& left, const std::string& right) {
  return !left.empty() && left == right;
}

bool differ(const std::string& left, const std::string& right) {
  return !left.empty() && !right.empty() && left != right;
}

std::uint32_t vendor_of(const Device& device) {
  return device.is_cpu ? 0 : device.vendor_id;
}

/// AMD's older OpenCL query has no PCI domain, and so reports 0.
bool same_but_for_domain(const Gpu& gpu, const Device& device) {
  return gpu.vendor_id == kAmd && device.vendor_id == kAmd && device.pci.starts_with("0000:") &&
         gpu.pci.ends_with(device.pci.substr(4));
}

/// Merges one driver's devices into the cards known so far.
class Merger {
 public:
  Merger(std::vector<Gpu>& gpus, const Answer& answer, const Hardware& hardware)
      : gpus_(gpus), driver_(answer.driver), hardware_(hardware) {}

  void add(const std::vector<Device>& devices) {
    std::vector<Device> unmatched;
    for (const Device& device : devices) {
      if (!attach_if(device, [&](const Gpu& gpu) { return same(gpu.uuid, device.uuid); }) &&
          !attach_if(device, [&](const Gpu& gpu) { return same(gpu.pci, device.pci); }) &&
          !listed_twice(device)) {
        unmatched.push_back(device);
      }
    }
    for (const Device& device : unmatched) {
      if (!attach_if(device, [&](const Gpu& gpu) { return same_but_for_domain(gpu, device); })) {
        add_unmatched(device, std::ranges::count(unmatched, vendor_of(device), vendor_of));
      }
    }
  }

 private:
  template <typename Match>
  bool attach_if(const Device& device, Match match) {
    for (std::size_t index = 0; index < gpus_.size(); ++index) {
      if (!taken_.contains(index) && match(gpus_[index])) {
        attach(index, device);
        return true;
      }
    }
    return false;
  }

  /// By two platforms of one driver. Partitions of a card share its address, but not a UUID.
  bool listed_twice(const Device& device) const {
    return std::ranges::any_of(taken_, [&](std::size_t index) {
      const Gpu& gpu = gpus_[index];
      return device.platform_index > 0 && (same(gpu.uuid, device.uuid) || same(gpu.pci, device.pci));
    });
  }

  void add_unmatched(const Device& device, std::ptrdiff_t unmatched_of_vendor) {
    std::vector<std::size_t> candidates;
    for (std::size_t index = 0; index < gpus_.size(); ++index) {
      const Gpu& gpu = gpus_[index];
      if (!taken_.contains(index) && gpu.vendor_id == vendor_of(device) && !differ(gpu.uuid, device.uuid) &&
          !differ(gpu.pci, device.pci) && (!device.is_cpu || gpu.name == device.name)) {
        candidates.push_back(index);
      }
    }
    if (candidates.size() == 1 && unmatched_of_vendor == 1) {
      attach(candidates.front(), device);
    } else if (std::ranges::none_of(candidates, [&](std::size_t index) { return gpus_[index].usable(); })) {
      const PciCard* card = hardware_.card_at(device.pci);
      gpus_.push_back({.vendor_id = vendor_of(device), .device_id = card != nullptr ? card->device_id : 0});
      attach(gpus_.size() - 1, device);
    }
  }

  void attach(std::size_t index, const Device& device) {
    taken_.insert(index);
    Gpu& gpu = gpus_[index];
    if (view_of(gpu, driver_.api)) {
      return;
    }
    gpu.name = gpu.name.empty() ? device.name : gpu.name;
    gpu.uuid = gpu.uuid.empty() ? device.uuid : gpu.uuid;
    gpu.pci = gpu.pci.empty() ? device.pci : gpu.pci;
    gpu.driver_fingerprint += fmt::format("{} {};", file_stamp(driver_), device.driver);
    (driver_.api == Api::kCuda ? gpu.cuda : driver_.api == Api::kHip ? gpu.hip : gpu.opencl) = device;
    if (driver_.api == Api::kOpenCl) {
      gpu.opencl_library = driver_.library;
    }
  }

  std::vector<Gpu>& gpus_;
  const Driver& driver_;
  const Hardware& hardware_;
  /// The cards that this driver has listed.
  std::set<std::size_t> taken_;
};

/// Whether a list such as "0,2" or "GPU-8f3a" names the card. Like the drivers, stops at the first bad entry.
bool names_card(const std::string& list, const Gpu& gpu, int position) {
  for (const std::string& entry : split(to_lower(list), ", ")) {
    const bool by_uuid = entry.starts_with("gpu-") || entry.starts_with("mig-");
    const int index = parse_number<int>(entry).value_or(-1);
    if (by_uuid ? gpu.uuid.starts_with(entry.substr(4)) : index == position) {
      return true;
    }
    if (!by_uuid && index < 0) {
      break;
    }
  }
  return false;
}

/// CUDA or HIP has applied the variable, so a card that it leaves out is hidden from PCI and OpenCL too. If
/// it lists nothing at all it may be broken, and the variable is read here, against PCI order.
void hide_cards(Inventory& inventory, const io::Environment& environment, const std::string& name, Api api) {
  const auto setting = environment.find(name);
  if (setting == environment.end()) {
    return;
  }
  const bool applied =
      std::ranges::any_of(inventory.gpus, [&](const Gpu& gpu) { return view_of(gpu, api).has_value(); });
  std::vector<Gpu> visible;
  int position = 0;
  for (const Gpu& gpu : inventory.gpus) {
    if (gpu.vendor_id != (api == Api::kCuda ? kNvidia : kAmd) ||
        (applied ? view_of(gpu, api).has_value() : names_card(setting->second, gpu, position++))) {
      visible.push_back(gpu);
    }
  }
  if (const std::size_t count = inventory.gpus.size() - visible.size(); count > 0) {
    inventory.problems.push_back({"hidden",
                                  fmt::format("{}={} hides {} GPU{}", name, printable(setting->second, 200),
                                              count, count > 1 ? "s" : ""),
                                  fmt::format("Unset {} to use every card", name)});
  }
  inventory.gpus = std::move(visible);
}

bool is_card_node(const DeviceNode& node) {
  return node.name.starts_with("nvidia") && parse_number<int>(node.name.substr(6));
}

/// Removes the entries that only the PCI bus shows, if they are not cards that this process could ever use:
/// the same cards that a driver lists under no address or another one, or those that a container was not
/// given.
void drop_phantoms(std::vector<Gpu>& gpus, const Hardware& hardware) {
  std::map<std::uint32_t, int> usable;
  std::map<std::uint32_t, int> unplaced;
  for (const Gpu& gpu : gpus) {
    usable[gpu.vendor_id] += gpu.usable() ? 1 : 0;
    unplaced[gpu.vendor_id] += hardware.card_at(gpu.pci) == nullptr ? 1 : 0;
  }
  const auto nvidia_nodes = std::ranges::count_if(hardware.nodes, is_card_node);
  std::erase_if(gpus, [&](const Gpu& gpu) {
    if (gpu.usable() || usable[gpu.vendor_id] == 0) {
      return false;
    }
    const PciCard& card = *hardware.card_at(gpu.pci);
    const bool withheld =
        card.kernel_driver == "nvidia"
            ? nvidia_nodes <= usable[kNvidia]
            : !card.render_node.empty() &&
                  std::ranges::count(hardware.nodes, "dri/" + card.render_node, &DeviceNode::name) == 0;
    return withheld || unplaced[gpu.vendor_id]-- > 0;
  });
}

/// What is not known by its address is ordered by what else is stable.
void sort_cards(std::vector<Gpu>& gpus) {
  std::vector<std::pair<std::string, std::size_t>> order;
  order.reserve(gpus.size());
  for (const Gpu& gpu : gpus) {
    order.emplace_back(fmt::format("{:d}{:>16} {} {}", gpu.pci.empty(), gpu.pci, gpu.uuid, gpu.name),
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<Gpu> sorted;
  sorted.reserve(gpus.size());
  for (const auto& [key, index] : order) {
    sorted.push_back(std::move(gpus[index]));
  }
  gpus = std::move(sorted);
}

void identify(std::vector<Gpu>& gpus) {
  static const std::map<std::uint32_t, std::string> vendors{
      {kNvidia, "nvidia"}, {kAmd, "amd"}, {kIntel, "intel"}};
  std::map<std::string, int> counts;
  for (Gpu& gpu : gpus) {
    gpu.vendor = vendors.contains(gpu.vendor_id) ? vendors.at(gpu.vendor_id) : "";
    const std::optional<gpuapi::PciAddress> address = gpuapi::parse_pci(gpu.pci);
    const bool is_cpu = gpu.opencl && gpu.opencl->is_cpu;
    if (address && std::ranges::count(gpus, gpu.pci, &Gpu::pci) == 1) {
      gpu.id = fmt::format("gpu:{}{:02}:{:02}:{:02}",
                           address->domain != 0 ? fmt::format("{:02}:", address->domain) : "", address->bus,
                           address->slot, address->function);
    } else if (!gpu.uuid.empty() && !is_cpu) {
      gpu.id = "gpu:" + gpu.uuid;
    } else {
      const std::string family = is_cpu ? "cpu" : gpu.vendor.empty() ? "other" : gpu.vendor;
      gpu.id = fmt::format("gpu:{}:{}", family, counts[family]++);
    }
    if (gpu.name.empty()) {
      gpu.name = fmt::format("PCI device {:04x}:{:04x}", gpu.vendor_id, gpu.device_id);
    }
  }
}

}  // namespace

const std::optional<Device>& view_of(const Gpu& gpu, Api api) {
  return api == Api::kCuda ? gpu.cuda : api == Api::kHip ? gpu.hip : gpu.opencl;
}

Inventory merge(const Findings& findings, const ProbeOptions& options) {
  Inventory inventory;
  for (const PciCard& card : findings.hardware.cards) {
    inventory.gpus.push_back(
        {.vendor_id = card.vendor_id,
         .device_id = card.device_id,
         .pci = card.address,
         .driver_fingerprint = fmt::format("{} {};", card.kernel_driver, card.kernel_driver_version)});
  }
  for (const Answer& answer : findings.answers) {
    std::vector<Device> devices = answer.listing.devices;
    std::erase_if(devices, [&](const Device& device) { return device.is_cpu && !options.cpu_devices; });
    Merger(inventory.gpus, answer, findings.hardware).add(devices);
  }
  drop_phantoms(inventory.gpus, findings.hardware);
  sort_cards(inventory.gpus);
  identify(inventory.gpus);
  hide_cards(inventory, options.environment, "CUDA_VISIBLE_DEVICES", Api::kCuda);
  hide_cards(inventory, options.environment, "ROCR_VISIBLE_DEVICES", Api::kHip);
  hide_cards(inventory, options.environment, "HIP_VISIBLE_DEVICES", Api::kHip);
  return inventory;
}

}  // namespace pleat::host
