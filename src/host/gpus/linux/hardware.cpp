// What the kernel shows without any user-space driver: cards on the PCI bus, and device nodes.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/system/gpuapi/identity.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

std::uint32_t hex(const std::string& text) {
  return std::strtoul(text.c_str(), nullptr, 16);
}

/// Other makers' display adapters are management controllers and virtual screens. If one does compute, its
/// driver lists it. AMD's data-centre cards call themselves accelerators, but so do Intel's neural engines.
bool is_gpu(std::uint32_t vendor, std::uint32_t pci_class) {
  constexpr std::uint32_t kDisplay = 0x03;
  constexpr std::uint32_t kAccelerator = 0x12;
  return pci_class >> 16 == kDisplay ? vendor == kNvidia || vendor == kAmd || vendor == kIntel
                                     : pci_class >> 16 == kAccelerator && vendor == kAmd;
}

std::vector<PciCard> read_cards(const fs::path& sysfs) {
  std::vector<PciCard> cards;
  for (const std::string& name : names_in(sysfs / "bus/pci/devices")) {
    const fs::path folder = sysfs / "bus/pci/devices" / name;
    const std::optional<gpuapi::PciAddress> address = gpuapi::parse_pci(name);
    const std::uint32_t vendor = hex(read_attribute(folder / "vendor"));
    if (!address || !is_gpu(vendor, hex(read_attribute(folder / "class")))) {
      continue;
    }
    std::error_code ignored;
    PciCard card{gpuapi::format_pci(*address), vendor, hex(read_attribute(folder / "device")),
                 fs::read_symlink(folder / "driver", ignored).filename()};
    if (card.kernel_driver == "vfio-pci" || card.kernel_driver == "pci-stub") {
      continue;  // Reserved for a virtual machine.
    }
    card.kernel_driver_version = read_attribute(sysfs / "module" / card.kernel_driver / "version");
    for (const std::string& node : names_in(folder / "drm")) {
      if (node.starts_with("renderD")) {
        card.render_node = node;
      }
    }
    cards.push_back(std::move(card));
  }
  return cards;
}

std::string user_name(uid_t id) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(id, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(id);
}

std::string group_name(gid_t id) {
  group entry{};
  group* found = nullptr;
  std::array<char, 16384> buffer{};
  getgrgid_r(id, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->gr_name : std::to_string(id);
}

/// The nodes are not opened, since that would wake the card.
std::vector<DeviceNode> read_nodes(const fs::path& dev) {
  std::vector<DeviceNode> nodes;
  const auto add = [&](const std::string& name) {
    const fs::path path = dev / name;
    struct stat status {};
    if (stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode)) {
      nodes.push_back({path, name, user_name(status.st_uid), group_name(status.st_gid), status.st_mode & 0777,
                       faccessat(AT_FDCWD, path.c_str(), R_OK | W_OK, AT_EACCESS) == 0});
    }
  };
  for (const std::string& name : names_in(dev)) {
    if (name.starts_with("nvidia") || name == "kfd" || name == "dxg") {
      add(name);
    }
  }
  for (const std::string& name : names_in(dev / "dri")) {
    if (name.starts_with("renderD")) {
      add("dri/" + name);
    }
  }
  return nodes;
}

}  // namespace

Hardware read_hardware(const ProbeOptions& options) {
  return {read_cards(options.sysfs_root), read_nodes(options.dev_root), options.dev_root,
          user_name(geteuid())};
}

}  // namespace pleat::host
