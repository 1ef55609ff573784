#include "device_watch.h"

namespace pleat::daemon {
namespace {

constexpr int kLooksBetweenProbes = 5;

}  // namespace

DeviceWatch::DeviceWatch(const Services& services, std::function<bool()> lacks_device,
                         std::function<void(const host::Inventory&)> on_change)
    : services_(services),
      lacks_device_(std::move(lacks_device)),
      on_change_(std::move(on_change)),
      timer_(services.loop, [this] { look(); }) {}

host::ProbeOptions DeviceWatch::options() const {
  const std::shared_ptr<const config::Settings> settings = services_.settings();
  return {.sysfs_root = settings->sysfs_root,
          .dev_root = settings->dev_root,
          .gpu_list = services_.data.gpu_list(),
          .timeout = settings->probe_timeout,
          .cpu_devices = settings->opencl_cpu_devices};
}

void DeviceWatch::on_options_changed() {
  if (services_.settings()->opencl_cpu_devices != probed_cpu_devices_) {
    probe();
  } else if (!probing_) {
    timer_.set(mono_now() + services_.settings()->probe_interval);
  }
}

void DeviceWatch::probe() {
  if (std::exchange(probing_, true)) {
    probe_again_ = true;
    return;
  }
  // Taken first, so that a change during the probe is seen at the next look.
  signature_ = host::device_signature(options());
  looks_since_probe_ = 0;
  probed_cpu_devices_ = options().cpu_devices;
  services_.workers.start([this, options = options()](const std::stop_token&) {
    std::optional<host::Inventory> inventory;
    try {
      inventory = host::probe_devices(options);
    } catch (const std::exception& error) {
      log::warning("Cannot look for GPUs: {}. Run pleatctl doctor", error.what());
    }
    services_.loop.post([this, inventory] { finish(inventory); });
  });
}

void DeviceWatch::finish(const std::optional<host::Inventory>& inventory) {
  probing_ = false;
  if (!inventory) {
    signature_.clear();
  } else if (inventory != inventory_) {
    inventory_ = inventory;
    on_change_(*inventory_);
  }
  timer_.set(mono_now() + services_.settings()->probe_interval);
  if (std::exchange(probe_again_, false)) {
    probe();
  }
}

void DeviceWatch::look() {
  const bool overdue = ++looks_since_probe_ >= kLooksBetweenProbes && lacks_device_();
  if (overdue || host::device_signature(options()) != signature_) {
    probe();
  } else {
    timer_.set(mono_now() + services_.settings()->probe_interval);
  }
}

}  // namespace pleat::daemon
