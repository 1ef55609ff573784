// What GPUs this machine has, and what is wrong with the ones that cannot be used. Plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pleat/system/gpuapi/listing.h"

namespace pleat::host {

struct Problem {
  /// A fixed name for programs, such as "no-opencl-loader".
  std::string kind;
  std::string cause;
  std::string fix;

  /// Whether a driver was never installed, as opposed to being there and failing.
  bool is_absence() const {
    return kind == "no-kernel-driver" || kind == "no-cuda-driver" || kind == "no-opencl-loader" ||
           kind == "no-opencl-driver" || kind == "no-driver-library";
  }
  bool operator==(const Problem&) const = default;
};

/// One card, with the views of it merged. It is usable if it has at least one view.
struct Gpu {
  /// Stable across probes and unique on this machine. With PCI data it is v8's: gpu:BB:SS:FF or
  /// gpu:DD:BB:SS:FF.
  std::string id;
  std::string name;
  /// nvidia, amd, intel, or empty.
  std::string vendor;
  std::uint32_t vendor_id = 0;
  std::uint32_t device_id = 0;
  /// From GPUs.txt; 0 when unknown. It never decides whether a card is used.
  int species = 0;
  std::string uuid;
  std::string pci;

  std::optional<gpuapi::Device> cuda;
  std::optional<gpuapi::Device> hip;
  /// Its indices hold in a process that sees only `opencl_library`.
  std::optional<gpuapi::Device> opencl;
  /// The OpenCL driver that serves the card, as an .icd file would name it.
  std::string opencl_library;

  /// Changes when any of the card's drivers does.
  std::string driver_fingerprint;
  std::vector<Problem> problems;

  bool usable() const { return cuda || hip || opencl; }
  bool operator==(const Gpu&) const = default;
};

struct Inventory {
  /// In PCI order, then the devices that have no PCI data.
  std::vector<Gpu> gpus;
  /// Those that belong to no one card.
  std::vector<Problem> problems;

  bool operator==(const Inventory&) const = default;
};

}  // namespace pleat::host
