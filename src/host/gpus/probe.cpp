#include "pleat/host/gpus/probe.h"

#include <thread>

#include <fmt/core.h>

#include "findings.h"

namespace pleat::host {

Inventory probe_devices(const ProbeOptions& options) {
  const std::vector<Driver> drivers = find_drivers(options.environment);
  Findings findings{.answers = std::vector<Answer>(drivers.size()),
                    .vendors_folder = vendors_folder(options.environment)};
  {
    std::vector<std::jthread> waiters;
    waiters.reserve(drivers.size());
    for (std::size_t i = 0; i < drivers.size(); ++i) {
      waiters.emplace_back([&, i] { findings.answers[i] = ask_driver(drivers[i], options); });
    }
  }
  // Read last, because opening a driver can load its kernel module and create its nodes.
  findings.hardware = read_hardware(options);

  Inventory inventory = merge(findings, options);
  name_cards(inventory.gpus, options.gpu_list);
  diagnose(inventory, findings);
  return inventory;
}

std::string device_signature(const ProbeOptions& options) {
  const Hardware hardware = read_hardware(options);
  std::string text;
  for (const PciCard& card : hardware.cards) {
    text += fmt::format("{} {:04x}:{:04x} {} {}\n", card.address, card.vendor_id, card.device_id,
                        card.kernel_driver, card.kernel_driver_version);
  }
  for (const DeviceNode& node : hardware.nodes) {
    text += fmt::format("{} {}\n", node.name, node.accessible);
  }
  for (const Driver& driver : find_drivers(options.environment)) {
    text += fmt::format("{} {}\n", file_stamp(driver), driver.source);
  }
  std::error_code ignored;
  return text + fmt::format("{} {}\n", has_opencl_loader(options.environment),
                            fs::last_write_time(options.gpu_list, ignored).time_since_epoch().count());
}

}  // namespace pleat::host
