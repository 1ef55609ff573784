// The info message. One reader insists on FAHClient 7.6.13's sections, in its order.
#include <algorithm>
#include <cctype>
#include <ctime>

#include "pleat/base/files.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/shown.h"
#include "pleat/host/desktop/time_zone.h"
#include "pleat/host/machine/system.h"
#include "pleat/host/sensors/power_supply.h"
#include "pleat/system/gpuapi/identity.h"
#include "pleat/system/io/this_process.h"

#include "messages.h"

namespace pleat::control {
namespace {

using Entries = decltype(InfoSection::entries);

/// Programs choose by this number how to read the messages. Pleat's own version is under Revision.
constexpr const char* kSpokenVersion = "7.6.21";

std::string upper(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return text;
}

Entries build_entries(const host::System& system) {
  std::error_code replaced;
  const auto built = std::chrono::floor<Duration>(
      std::chrono::file_clock::to_sys(fs::last_write_time(io::own_executable(), replaced)));
  return {{"Date", format_time(built, "%b %e %Y")},
          {"Time", format_time(built, "%T")},
          {"Revision", fmt::format("Pleat {}", version())},
          {"Branch", "pleat"},
          {"Compiler", __VERSION__},
          {"Options", "-std=c++20"},
          {"Platform", system.os_type + " " + system.kernel_release},
          {"Bits", std::to_string(sizeof(void*) * 8)},
          {"Mode", "Release"}};
}

Entries client_entries(const config::Config& config, const Entries& build) {
  Entries entries{
      {"Version", kSpokenVersion}, {"Author", "Pleat"}, {"Copyright", "Pleat's authors"}, {"Homepage", ""}};
  entries.insert(entries.end(), build.begin(), build.end());
  std::string flags;
  for (const auto& [name, value] : config.overrides) {
    flags += fmt::format(" --{}={}", name,
                         config::masked(*config::find_option(name), value, config::Secrets::kPublic));
  }
  entries.insert(entries.end(), {{"Args", flags}, {"Config", config.home.string()}});
  return entries;
}

void add_gpus(Entries& entries, const std::vector<host::Gpu>& gpus) {
  const auto address = [](const host::Gpu& gpu) {
    return gpuapi::parse_pci(gpu.pci).value_or(gpuapi::PciAddress{});
  };
  entries.emplace_back("GPUs", std::to_string(gpus.size()));
  for (const host::Gpu& gpu : gpus) {
    entries.emplace_back(
        fmt::format("GPU {}", &gpu - gpus.data()),
        fmt::format("Bus:{} Slot:{} Func:{} {}:{} {}", address(gpu).bus, address(gpu).slot,
                    address(gpu).function, gpu.vendor.empty() ? "UNKNOWN" : upper(gpu.vendor), gpu.species,
                    v7_card_name(gpu.name)));
  }
  for (const auto& [api, view] :
       {std::pair("CUDA", &host::Gpu::cuda), std::pair("OpenCL", &host::Gpu::opencl)}) {
    int count = 0;
    for (const host::Gpu& gpu : gpus) {
      if (const std::optional<gpuapi::Device>& device = gpu.*view) {
        entries.emplace_back(fmt::format("{} Device {}", api, count++),
                             fmt::format("Platform:{} Device:{} Bus:{} Slot:{} Compute:{} Driver:{}",
                                         device->platform_index, device->device_index, address(gpu).bus,
                                         address(gpu).slot, device->compute, device->driver));
      }
    }
  }
}

Entries system_entries(const host::System& system, const config::Config& config,
                       const host::Inventory& inventory) {
  const host::PowerSupply supply = host::read_power_supply(config::Lookup(config.values).text("sysfs-root"));
  const host::Cpu& cpu = system.cpu;
  std::error_code gone;
  Entries entries{
      {"CPU", cpu.brand},
      {"CPU ID",
       fmt::format("{} Family {} Model {} Stepping {}", cpu.vendor, cpu.family, cpu.model, cpu.stepping)},
      {"CPUs", std::to_string(system.usable_cpus)},
      {"Memory", format_size(system.total_memory_bytes)},
      {"Free Memory", format_size(system.available_memory_bytes)},
      {"Threads", "POSIX_THREADS"},
      {"OS Version", system.kernel_version},
      {"Has Battery", fmt::format("{}", supply.has_battery)},
      {"On Battery", fmt::format("{}", supply.on_battery)},
      {"UTC Offset", std::to_string(host::local_zone_at(wall_now()).offset / std::chrono::hours(1))},
      {"PID", std::to_string(io::process_id())},
      {"CWD", fs::current_path(gone).string()},
      {"OS", fmt::format("{} {} {}", system.os_name, system.kernel_release,
                         cpu.architecture == "amd64" ? "x86_64" : cpu.architecture)},
      {"OS Arch", upper(cpu.architecture)}};
  add_gpus(entries, inventory.gpus);
  return entries;
}

}  // namespace

std::vector<InfoSection> gather_info(const config::Config& config, const host::Inventory& inventory) {
  const host::System system = host::describe_system();
  const Entries build = build_entries(system);
  return {{"FAHClient", client_entries(config, build)},
          {"CBang", build},
          {"System", system_entries(system, config, inventory)},
          {"libFAH", build}};
}

}  // namespace pleat::control
