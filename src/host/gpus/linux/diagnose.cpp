// Says why a card lacks a view, with the fix. docs/troubleshooting.md has a section for each kind.
//
// A cause low in the stack explains everything above it, so the kernel driver is looked at first, then the
// device nodes, and a driver that merely lists nothing is blamed only when those are in order.
#include <algorithm>

#include <fmt/core.h>

#include "pleat/base/text.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

std::string title(const Driver& driver) {
  const char* api = driver.api == Api::kCuda ? "CUDA" : driver.api == Api::kHip ? "HIP" : "OpenCL";
  return fmt::format("the {} driver {}", api, printable(driver.library));
}

const char* install_opencl(std::uint32_t vendor_id) {
  switch (vendor_id) {
    case kNvidia:
      return "Install NVIDIA's OpenCL driver (nvidia-opencl-icd on Debian, libnvidia-compute on Ubuntu)";
    case kAmd:
      return "Install ROCm's OpenCL driver (rocm-opencl-runtime or rocm-opencl-icd)";
    default:
      return "Install Intel's OpenCL driver (intel-opencl-icd)";
  }
}

bool loader_failed(const Answer& answer) {
  return answer.driver.api == Api::kOpenCl &&
         (answer.listing.library_missing || answer.listing.error.starts_with("libOpenCL.so.1 "));
}

const char* load_fix(const Answer& answer) {
  const std::string& error = answer.listing.error;
  if (error.find("GLIBCXX_") != std::string::npos || error.find("CXXABI_") != std::string::npos) {
    return "Take the folder with the older libstdc++ out of LD_LIBRARY_PATH, or upgrade the system's "
           "libstdc++";
  }
  if (error.find("No such file") != std::string::npos) {
    return "Install the package that provides the missing library";
  }
  return "Reinstall the driver, in a version made for this distribution";
}

/// What is wrong with the driver itself, whatever cards there are.
std::optional<Problem> driver_fault(const Answer& answer) {
  const Driver& driver = answer.driver;
  const std::string& error = answer.listing.error;
  switch (answer.end) {
    case Answer::End::kCrashed:
      return Problem{"driver-crashes", fmt::format("{} crashes: it ended with {}", title(driver), error),
                     "Reinstall or upgrade that driver, or remove it if no card needs it"};
    case Answer::End::kHung:
      return Problem{
          "driver-hangs", fmt::format("{} hangs: it gave no answer in {}", title(driver), error),
          "Restart the machine; if it still hangs, look for GPU errors in 'dmesg' and reinstall the driver"};
    case Answer::End::kNotStarted:
      return Problem{"probe-failed", fmt::format("{} could not be asked: {}", title(driver), error),
                     "Check that /proc is mounted and that the machine is not out of memory or processes"};
    case Answer::End::kAnswered:
      break;
  }
  if (loader_failed(answer)) {
    return Problem{"no-opencl-loader", "there is no working OpenCL loader: " + error,
                   "Install the loader (ocl-icd-libopencl1 on Debian and Ubuntu, ocl-icd elsewhere)"};
  }
  if (driver.api == Api::kOpenCl && driver.file.empty() && answer.listing.devices.empty()) {
    return Problem{"no-driver-library",
                   driver.library.empty() ? fmt::format("{} is empty or unreadable", printable(driver.source))
                                          : fmt::format("{} names {}, which is not installed",
                                                        printable(driver.source), printable(driver.library)),
                   "Reinstall that OpenCL driver, or remove the entry if the driver is gone for good"};
  }
  if (answer.listing.load_failed) {
    return Problem{"driver-cannot-load", error, load_fix(answer)};
  }
  return std::nullopt;
}

/// For a driver that runs, yet does not list the card.
Problem not_listed(const Answer& answer) {
  constexpr int kNoDevice = 100;
  constexpr int kDriverMismatch = 803;
  constexpr int kCompatibilityMismatch = 804;
  const int code = answer.listing.error_code;
  if (code == 0 || code == kNoDevice) {
    return {
        "card-not-listed", title(answer.driver) + " does not list this card",
        "If the machine has just started, wait; otherwise install a driver version that supports the card"};
  }
  return {"driver-fails", fmt::format("{} does not start: {}", title(answer.driver), answer.listing.error),
          code == kDriverMismatch || code == kCompatibilityMismatch
              ? "Restart the machine, so that the kernel module and the libraries are of one version"
              : "Look for GPU errors in 'dmesg', and restart the machine"};
}

Problem not_registered(const Driver& driver, const std::string& folder) {
  const char* name = driver.vendor_id == kNvidia ? "nvidia" : driver.vendor_id == kAmd ? "amdocl64" : "intel";
  return {"driver-not-registered",
          fmt::format("the OpenCL driver {} is installed but not registered in {}; Pleat uses it anyway",
                      printable(driver.file.string()), folder),
          fmt::format("For other programs to see it, run as root: mkdir -p {0} && echo {1} > {0}/{2}.icd",
                      folder, driver.library, name)};
}

std::optional<Problem> kernel_driver_fault(const PciCard& card) {
  if (card.vendor_id == kNvidia && card.kernel_driver != "nvidia") {
    return Problem{
        "no-kernel-driver",
        card.kernel_driver.empty()
            ? "no kernel driver has taken this card"
            : fmt::format("the card is run by {}, not by NVIDIA's kernel driver", card.kernel_driver),
        "Install a version of NVIDIA's driver that supports the card, and restart; with Secure Boot, its "
        "module must be signed"};
  }
  if (card.kernel_driver.empty()) {
    return Problem{"no-kernel-driver", "no kernel driver has taken this card",
                   "Install a kernel and firmware new enough for the card, and restart"};
  }
  return std::nullopt;
}

Problem no_permission(const DeviceNode& node, const std::string& user) {
  const bool group_may = (node.mode & 060) == 060 && node.group != "root";
  return {"no-permission",
          fmt::format("user {} may not open {} (owner {}, group {}, mode {:04o})", user, node.path.string(),
                      node.owner, node.group, node.mode),
          group_may ? fmt::format("Run 'usermod -aG {} {}' as root, then log in again or restart the service",
                                  node.group, user)
                    : fmt::format(
                          "Give the group 'render' read and write access to {} with a udev rule, and add {} "
                          "to that group",
                          node.path.string(), user)};
}

std::optional<Problem> node_fault(const PciCard& card, const Hardware& hardware) {
  std::vector<std::string> needed;
  if (card.vendor_id == kNvidia) {
    needed = {"nvidiactl", "nvidia-uvm"};
  } else if (card.kernel_driver == "amdgpu") {
    needed = {"kfd"};
  }
  if (card.vendor_id != kNvidia && !card.render_node.empty()) {
    needed.push_back("dri/" + card.render_node);
  }
  for (const DeviceNode& node : hardware.nodes) {
    const bool numbered = card.vendor_id == kNvidia && node.name.starts_with("nvidia") &&
                          parse_number<int>(node.name.substr(6));
    if (!node.accessible && (numbered || std::ranges::count(needed, node.name) > 0)) {
      return no_permission(node, hardware.user);
    }
  }
  for (const std::string& name : needed) {
    if (std::ranges::count(hardware.nodes, name, &DeviceNode::name) == 0) {
      return Problem{"no-device-node", fmt::format("{} does not exist", (hardware.dev_root / name).string()),
                     card.vendor_id == kNvidia
                         ? "Run 'nvidia-modprobe -c 0 -u' as root, or start the container with its GPUs"
                         : "Pass the node to the container, or check in 'dmesg' that the driver started"};
    }
  }
  return std::nullopt;
}

void add(std::vector<Problem>& problems, const Problem& problem) {
  if (std::ranges::find(problems, problem) == problems.end()) {
    problems.push_back(problem);
  }
}

/// Mesa's OpenCL driver lists no card until it is told to.
std::string rusticl_hint(const Gpu& gpu, const Findings& findings) {
  const bool installed = std::ranges::any_of(findings.answers, [](const Answer& answer) {
    return answer.driver.library.find("RusticlOpenCL") != std::string::npos && answer.listing.devices.empty();
  });
  return installed && gpu.vendor_id != kNvidia
             ? fmt::format(". Or set RUSTICL_ENABLE={} for pleatd, to use Mesa's, which is installed",
                           gpu.vendor_id == kAmd ? "radeonsi" : "iris")
             : "";
}

/// Adds what each of the maker's drivers has to say of a card that it does not serve.
void blame_drivers(Gpu& gpu, const Findings& findings, bool explained) {
  bool has_opencl_driver = false;
  for (const Answer& answer : findings.answers) {
    const Driver& driver = answer.driver;
    const bool opencl = driver.api == Api::kOpenCl;
    if (opencl && gpu.opencl && gpu.opencl_library == driver.library && driver.source.empty()) {
      add(gpu.problems, not_registered(driver, findings.vendors_folder));
    }
    // A driver of unknown make may be the one that was meant for a card that nothing else serves.
    const std::optional<Problem> fault = driver_fault(answer);
    const bool suspect = driver.vendor_id == 0 && fault && !gpu.usable();
    if ((driver.vendor_id != gpu.vendor_id && !suspect) || view_of(gpu, driver.api)) {
      continue;
    }
    has_opencl_driver = has_opencl_driver || (opencl && !suspect);
    if (fault) {
      add(gpu.problems, *fault);
    } else if (answer.listing.library_missing && driver.api == Api::kCuda) {
      add(gpu.problems, {"no-cuda-driver", "NVIDIA's CUDA driver, libcuda.so.1, is not installed",
                         "Install it (libcuda1 on Debian, libnvidia-compute on Ubuntu)"});
    } else if (!answer.listing.library_missing && !explained) {
      add(gpu.problems, not_listed(answer));
    }
  }
  // WSL 2 takes NVIDIA's driver from Windows, and that has no OpenCL for it.
  const bool cuda_only =
      gpu.vendor_id == kNvidia && std::ranges::count(findings.hardware.nodes, "dxg", &DeviceNode::name) > 0;
  if (!gpu.opencl && !has_opencl_driver && !cuda_only) {
    add(gpu.problems,
        {"no-opencl-driver",
         fmt::format("no OpenCL driver for this card is registered in {}", findings.vendors_folder),
         install_opencl(gpu.vendor_id) + rusticl_hint(gpu, findings)});
  }
}

void diagnose_card(Gpu& gpu, const Findings& findings) {
  const PciCard* card = findings.hardware.card_at(gpu.pci);
  if (card != nullptr && !gpu.usable()) {
    if (const std::optional<Problem> fault = kernel_driver_fault(*card)) {
      gpu.problems.push_back(*fault);
      return;
    }
    if (const std::optional<Problem> fault = node_fault(*card, findings.hardware)) {
      gpu.problems.push_back(*fault);
    }
  }
  blame_drivers(gpu, findings, !gpu.problems.empty());
}

}  // namespace

void diagnose(Inventory& inventory, const Findings& findings) {
  for (Gpu& gpu : inventory.gpus) {
    diagnose_card(gpu, findings);
  }
  for (const Answer& answer : findings.answers) {
    std::optional<Problem> fault = driver_fault(answer);
    if (!fault && inventory.gpus.empty() && answer.listing.error_code != 0 &&
        not_listed(answer).kind == "driver-fails") {
      fault = not_listed(answer);
    }
    if (fault && std::ranges::none_of(inventory.gpus, [&](const Gpu& gpu) {
          return std::ranges::count(gpu.problems, *fault) > 0;
        })) {
      add(inventory.problems, *fault);
    }
  }
}

}  // namespace pleat::host
