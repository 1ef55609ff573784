// Says why a card cannot be used. Here one package from the card's maker holds all its drivers, so that
// package is the fix for nearly everything.
#include <fmt/core.h>

#include "gpus/findings.h"

namespace pleat::host {
namespace {

std::string install_driver(std::uint32_t vendor_id) {
  return fmt::format("Install the latest graphics driver from {}, and restart",
                     vendor_id == kNvidia  ? "NVIDIA"
                     : vendor_id == kAmd   ? "AMD"
                     : vendor_id == kIntel ? "Intel"
                                           : "the card's maker");
}

std::optional<Problem> fault_of(const Answer& answer, std::uint32_t vendor_id) {
  const std::string& library = answer.driver.library;
  const std::string& error = answer.listing.error;
  const std::string fix = install_driver(vendor_id);
  switch (answer.end) {
    case Answer::End::kCrashed:
      return Problem{"driver-crashes", fmt::format("{} crashes: it ended with {}", library, error), fix};
    case Answer::End::kHung:
      return Problem{"driver-hangs", fmt::format("{} hangs: it gave no answer in {}", library, error), fix};
    case Answer::End::kNotStarted:
      return Problem{"probe-failed", fmt::format("{} could not be asked: {}", library, error),
                     "Check that no virus scanner keeps Pleat from starting programs"};
    case Answer::End::kAnswered:
      break;
  }
  return answer.listing.load_failed ? std::optional(Problem{"driver-cannot-load", error, fix}) : std::nullopt;
}

}  // namespace

void diagnose(Inventory& inventory, const Findings& findings) {
  for (Gpu& gpu : inventory.gpus) {
    const PciCard* card = findings.hardware.card_at(gpu.pci);
    if (card != nullptr && card->kernel_driver.empty() && !gpu.usable()) {
      gpu.problems.push_back({"no-kernel-driver", "this card has only Windows' basic display driver",
                              install_driver(gpu.vendor_id)});
      continue;
    }
    for (const Answer& answer : findings.answers) {
      const bool is_opencl = answer.driver.api == Api::kOpenCl;
      if (view_of(gpu, answer.driver.api) || (!is_opencl && answer.driver.vendor_id != gpu.vendor_id)) {
        continue;
      }
      if (const std::optional<Problem> fault = fault_of(answer, gpu.vendor_id)) {
        gpu.problems.push_back(*fault);
      } else if (is_opencl) {
        gpu.problems.push_back(
            {"no-opencl-driver", "no OpenCL driver lists this card", install_driver(gpu.vendor_id)});
      }
    }
  }
  for (const Answer& answer : findings.answers) {
    if (const std::optional<Problem> fault = fault_of(answer, answer.driver.vendor_id);
        fault && inventory.gpus.empty()) {
      inventory.problems.push_back(*fault);
    }
  }
}

}  // namespace pleat::host
