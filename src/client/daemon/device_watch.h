// Keeps the list of devices up to date.
#pragma once

#include "pleat/host/gpus/probe.h"

#include "services.h"

namespace pleat::daemon {

/// Probes at the start, when a cheap look shows that devices or drivers have changed, and now and then while
/// `lacks_device` says that a slot is waiting for one.
class DeviceWatch {
 public:
  DeviceWatch(const Services& services, std::function<bool()> lacks_device,
              std::function<void(const host::Inventory&)> on_change);

  void probe();
  void on_options_changed();

 private:
  host::ProbeOptions options() const;
  void look();
  void finish(const std::optional<host::Inventory>& inventory);

  const Services& services_;
  std::function<bool()> lacks_device_;
  std::function<void(const host::Inventory&)> on_change_;
  std::optional<host::Inventory> inventory_;
  std::string signature_;
  bool probed_cpu_devices_ = false;
  bool probing_ = false;
  bool probe_again_ = false;
  int looks_since_probe_ = 0;
  io::Timer timer_;
};

}  // namespace pleat::daemon
