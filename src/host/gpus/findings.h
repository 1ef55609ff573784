// The stages of a probe and the plain data that passes between them: read the hardware, choose the drivers,
// ask each in a child, merge the answers into cards, and explain what is missing.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "pleat/host/gpus/probe.h"
#include "pleat/system/io/library_path.h"

namespace pleat::host {

inline constexpr std::uint32_t kNvidia = 0x10de;
inline constexpr std::uint32_t kAmd = 0x1002;
inline constexpr std::uint32_t kIntel = 0x8086;

struct PciCard {
  std::string address;
  std::uint32_t vendor_id = 0;
  std::uint32_t device_id = 0;
  /// Empty if none is bound.
  std::string kernel_driver;
  std::string kernel_driver_version;
  /// "renderD128", or empty.
  std::string render_node;
};

struct DeviceNode {
  fs::path path;
  /// Relative to the device folder: "nvidia0", "dri/renderD128".
  std::string name;
  std::string owner;
  std::string group;
  unsigned mode = 0;
  /// Whether this process may read and write it.
  bool accessible = false;
};

struct Hardware {
  std::vector<PciCard> cards;
  std::vector<DeviceNode> nodes;
  fs::path dev_root;
  /// Whom this process runs as.
  std::string user;

  const PciCard* card_at(const std::string& address) const;
};

enum class Api { kCuda, kHip, kOpenCl };

struct Driver {
  Api api = Api::kOpenCl;
  /// Empty if its .icd file is blank.
  std::string library;
  /// Empty if the library was not found.
  fs::path file;
  /// Whose cards it serves; 0 if that is unknown.
  std::uint32_t vendor_id = 0;
  /// OpenCL: what registers it, or empty if nothing does.
  std::string source;
};

struct Answer {
  enum class End { kAnswered, kCrashed, kHung, kNotStarted };

  Driver driver;
  End end = End::kAnswered;
  /// Unless the child answered, `listing.error` says what became of it.
  gpuapi::Listing listing;
};

struct Findings {
  Hardware hardware;
  /// CUDA, HIP, then the OpenCL drivers, the better first.
  std::vector<Answer> answers;
  /// Where .icd files were looked for.
  std::string vendors_folder;
};

// findings.cpp
/// Empty if the folder cannot be read.
std::set<std::string> names_in(const fs::path& folder);
/// Trimmed, or empty if it cannot be read.
std::string read_attribute(const fs::path& file);
/// Fills in names and species from GPUs.txt.
void name_cards(std::vector<Gpu>& gpus, const fs::path& gpu_list);
/// Changes when the driver's library does.
std::string file_stamp(const Driver& driver);

// Each system's hardware.cpp and drivers.cpp
Hardware read_hardware(const ProbeOptions& options);
std::vector<Driver> find_drivers(const io::Environment& environment);
std::string vendors_folder(const io::Environment& environment);
bool has_opencl_loader(const io::Environment& environment);
/// Leaves a child only this OpenCL driver, where the loader allows that.
void choose_opencl_driver(io::Environment& environment, const std::string& library);

// probe_child.cpp
std::string encode_listing(gpuapi::Listing listing);
/// Nothing unless a child's output holds a whole listing.
std::optional<gpuapi::Listing> decode_listing(std::string_view output);
Answer ask_driver(const Driver& driver, const ProbeOptions& options);

// merge.cpp
/// Every card with its views, and a note on those that the environment hides.
Inventory merge(const Findings& findings, const ProbeOptions& options);
const std::optional<gpuapi::Device>& view_of(const Gpu& gpu, Api api);

// Each system's diagnose.cpp
void diagnose(Inventory& inventory, const Findings& findings);

}  // namespace pleat::host
