// What the daemon reads on its own machine: options, and the output of cores and drivers.
#include <algorithm>

#include "pleat/base/text.h"
#include "pleat/client/config/settings.h"
#include "pleat/contracts/coreapi/channel.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/system/gpuapi/identity.h"

#include "fuzz.h"
#include "src/host/gpus/findings.h"

namespace pleat::fuzz {
namespace {

std::string from_words(const std::vector<std::string>& words) {
  return join(words, std::string_view("\0", 1));
}

void use_config(const std::optional<config::Config>& given) {
  if (!given) {
    return;
  }
  for (const std::string& warning : given->warnings) {
    require_printable(warning);
  }
  attempt([&] { return config::to_settings(*given); });
  config::to_xml(*given);
}

void fuzz_config(std::string_view input) {
  use_config(attempt([&] { return config::parse_config(input, "/config.xml"); }));
}

Seeds config_seeds() {
  return {
      "<config><user>Zoë</user><team value='7'/><gpu/><passkey v='0123456789abcdef0123456789abcdef'/>\n"
      "<assignment-servers v='a.test http://[::1]:8080/'/><exclude_projects v='1, 2'/><taem v='1'/>\n"
      "<slot id='0' type='GPU'><pci-bus v='1'/></slot><slot id='1' type='CPU'><cpus v='4'/></slot></config>",
      config::to_xml({})};
}

void fuzz_flags(std::string_view input) {
  static const fs::path empty = scratch_file("config.xml", "<config/>");
  // The last --config counts, so the input cannot choose a file to read.
  std::vector<std::string> words = to_words(input);
  words.push_back("--config=" + empty.string());
  use_config(attempt([&] { return config::load_config(words); }));
}

Seeds flag_seeds() {
  return {from_words({"--user", "Zoë", "--team=7", "--gpu", "--sandbox=required", "--min-free-disk=10",
                      "--exclude-projects=1,2", "--assignment-servers=a.test", "--data-directory=a/../b"})};
}

void fuzz_arguments(std::string_view input) {
  if (const auto launch = attempt([&] { return coreapi::parse_arguments(to_words(input)); })) {
    coreapi::Launch expected = *launch;
    expected.cpus = launch->gpu ? 0 : launch->cpus;
    require(coreapi::parse_arguments(coreapi::to_arguments(*launch)) == expected, "a launch round-trips");
  }
}

Seeds argument_seeds() {
  const coreapi::GpuChoice gpu{"uuid", "0000:01:00.0", "nvidia", {{0, 1}}, {{0, 2}}, {{1, 0}}};
  return {from_words(coreapi::to_arguments({.directory = "-a", .gpu = gpu, .checkpoint_minutes = 0.5})),
          from_words({"-dir=a", "-np", "4", "-steps", "10", "-hold", "-self-test", "-disable-cuda"})};
}

void fuzz_channel(std::string_view input) {
  if (const std::optional<coreapi::Report> report = coreapi::decode_report(input)) {
    const std::string line = coreapi::encode(*report);
    require(line.find('\n') == line.size() - 1, "a report is one line");
    require(coreapi::decode_report(line).value().index() == report->index(), "a report keeps its kind");
    if (const auto* progress = std::get_if<coreapi::Progress>(&*report)) {
      require(progress->step >= 0 && progress->total_steps >= 0 && progress->ns_per_day >= 0,
              "progress is not negative");
    } else if (const auto* verdict = std::get_if<coreapi::Verdict>(&*report)) {
      require_printable(verdict->reason + verdict->remedy);
    } else {
      const auto& opened = std::get<coreapi::Opened>(*report);
      require_printable(opened.platform + opened.device_name + opened.uuid + opened.pci + opened.precision);
    }
  }
  if (const std::optional<coreapi::Command> command = coreapi::decode_command(input)) {
    require(command->percent >= 1 && command->percent <= 100, "a throttle is a percentage");
    require(coreapi::decode_command(coreapi::encode(*command)).value().kind == command->kind,
            "a command keeps its kind");
  }
}

Seeds channel_seeds() {
  using namespace coreapi;
  return {encode(Progress{Phase::kStepping, 5, 10, 2, 1, 3.5}),
          encode(Opened{"OpenCL", "card", "uuid", "pci", "mixed", {{"CUDA", "too old", "Upgrade"}}}),
          encode(Verdict{Outcome::kBadUnit, "reason", "Remedy"}),
          encode(Command{Command::Kind::kThrottle, 50})};
}

void fuzz_core_files(std::string_view input) {
  if (const std::optional<coreapi::UnitInfo> info = coreapi::decode_unit_info(input)) {
    require(info->total > 0 && info->done <= info->total, "a core has done no more than all");
    require(coreapi::decode_unit_info(coreapi::encode(*info)).value().done == info->done,
            "progress round-trips");
  }
  if (const auto manifest = attempt([&] { return coreapi::decode_manifest(input, "core.json"); })) {
    require_printable(manifest->version + manifest->variant + manifest->openmm + manifest->min_glibc);
    if (const auto misfit =
            manifest->cuda ? coreapi::cuda_misfit(*manifest->cuda, "6.1", "12.4") : std::nullopt) {
      require_printable(misfit->reason + misfit->remedy);
    }
  }
}

Seeds core_file_seeds() {
  return {coreapi::encode(coreapi::UnitInfo{0x50, 100, 7}).substr(0, 100),
          R"({"format":1,"type":80,"version":"1.0","variant":"slim","openmm":"8.4","min_glibc":"2.36",)"
          R"("platforms":["CPU"],"cuda":{"min_compute":"7.5","max_compute":"12.1","min_driver":"13.0",)"
          R"("min_driver_release":"580","bundled":false}})"};
}

void fuzz_devices(std::string_view input) {
  if (const std::optional<gpuapi::Listing> listing = host::decode_listing(input)) {
    require_printable(listing->error);
    for (const gpuapi::Device& device : listing->devices) {
      require_printable(device.name + device.uuid + device.pci + device.compute + device.driver);
    }
    require(host::decode_listing(host::encode_listing(*listing)).value().devices.size() ==
                listing->devices.size(),
            "a listing keeps its devices");
  }
  if (const std::optional<gpuapi::PciAddress> address = gpuapi::parse_pci(input)) {
    require(gpuapi::parse_pci(gpuapi::format_pci(*address)) == address, "a PCI address round-trips");
  }
  std::vector<host::Gpu> gpus{{.name = "card", .vendor_id = host::kNvidia, .device_id = 0x2330}};
  host::name_cards(gpus, scratch_file("GPUs.txt", input));
  require(!gpus[0].name.empty(), "a card keeps a name");
  require_printable(gpus[0].name);
}

Seeds device_seeds() {
  return {host::encode_listing({.devices = {{.name = "card", .pci = "0000:01:00.0", .compute = "9.0"}}}),
          "00000000:0A:00.0", "0x1002:0x744c:1:6:Navi\r\n0x10DE:0x2330:2:9:GH100 [H100]\n"};
}

}  // namespace

std::vector<Target> local_targets() {
  return {
      {"config", fuzz_config, config_seeds},
      {"flags", fuzz_flags, flag_seeds},
      {"arguments", fuzz_arguments, argument_seeds},
      {"channel", fuzz_channel, channel_seeds},
      {"core-files", fuzz_core_files, core_file_seeds},
      {"devices", fuzz_devices, device_seeds},
  };
}

}  // namespace pleat::fuzz
