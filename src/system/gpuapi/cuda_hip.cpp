// HIP copies CUDA's driver API, so one routine lists both. The entry points are declared here, so that no
// toolkit is needed to build.
#include <array>

#include "pleat/system/gpuapi/identity.h"

#include "library.h"

namespace pleat::gpuapi {
namespace {

struct Dialect {
  std::string prefix;
  /// Of the functions that have a second version.
  std::string suffix;
  std::uint32_t vendor_id;
  int max_threads_attribute;
  int shared_memory_attribute;
  int version_major_unit;
  int version_minor_unit;
  const char* (*error_name)(const Library&, int);
};

const char* cuda_error_name(const Library& library, int code) {
  const char* name = nullptr;
  if (auto* get = library.find<int(int, const char**)>("cuGetErrorName")) {
    get(code, &name);
  }
  return name;
}

const char* hip_error_name(const Library& library, int code) {
  auto* get = library.find<const char*(int)>("hipGetErrorName");
  return get != nullptr ? get(code) : nullptr;
}

class Lister {
 public:
  Lister(Library library, Dialect dialect) : library_(std::move(library)), dialect_(std::move(dialect)) {}

  Listing list() {
    if (!library_) {
      return library_.failure();
    }
    Listing listing;
    int count = 0;
    int version = 0;
    try {
      call("Init", 0U);
      call("DriverGetVersion", &version);
      call(dialect_.prefix == "hip" ? "GetDeviceCount" : "DeviceGetCount", &count);
      listing.error = "the driver lists no device";
    } catch (const Error& error) {
      return {.error = error.what(), .error_code = code_};
    }
    for (int index = 0; index < count; ++index) {
      // One card that has fallen off the bus must not hide the others.
      try {
        listing.devices.push_back(describe(index, version));
      } catch (const Error& error) {
        listing.error = error.what();
      }
    }
    if (!listing.devices.empty()) {
      listing.error.clear();
    }
    drop_shared_uuids(listing.devices);
    return listing;
  }

 private:
  template <typename... Args>
  void call(const std::string& name, Args... args) {
    code_ = library_.require<int(Args...)>(dialect_.prefix + name)(args...);
    if (code_ != 0) {
      const char* error = dialect_.error_name(library_, code_);
      throw Error("{}{} failed with {} ({})", dialect_.prefix, name, error != nullptr ? error : "an error",
                  code_);
    }
  }

  /// For what old drivers and virtual machines do not offer.
  template <typename... Args>
  bool try_call(const std::string& name, Args... args) const {
    auto* function = library_.find<int(Args...)>(dialect_.prefix + name);
    return function != nullptr && function(args...) == 0;
  }

  int attribute(int which, int handle) const {
    int value = 0;
    return try_call("DeviceGetAttribute", &value, which, handle) ? value : 0;
  }

  std::string compute(int handle) {
    constexpr int kCudaMajorAttribute = 75;
    constexpr int kCudaMinorAttribute = 76;
    int major = 0;
    int minor = 0;
    if (dialect_.prefix == "hip") {
      call("DeviceComputeCapability", &major, &minor, handle);
    } else {
      call("DeviceGetAttribute", &major, kCudaMajorAttribute, handle);
      call("DeviceGetAttribute", &minor, kCudaMinorAttribute, handle);
    }
    return fmt::format("{}.{}", major, minor);
  }

  Device describe(int index, int version) {
    int handle = 0;
    call("DeviceGet", &handle, index);
    std::array<char, 257> name{};
    call("DeviceGetName", name.data(), 256, handle);
    Device device{.device_index = index, .name = name.data(), .vendor_id = dialect_.vendor_id};

    // CUDA's second version tells the partitions of one card apart.
    std::array<char, 16> uuid{};
    if (try_call("DeviceGetUuid" + dialect_.suffix, uuid.data(), handle) ||
        try_call("DeviceGetUuid", uuid.data(), handle)) {
      device.uuid = format_uuid({uuid.data(), uuid.size()});
    }
    std::array<char, 33> bus_id{};
    if (try_call("DeviceGetPCIBusId", bus_id.data(), 32, handle)) {
      const std::optional<PciAddress> address = parse_pci(bus_id.data());
      device.pci = address ? format_pci(*address) : "";
    }
    device.compute = compute(handle);
    device.driver = fmt::format("{}.{}", version / dialect_.version_major_unit,
                                version % dialect_.version_major_unit / dialect_.version_minor_unit);
    std::size_t memory = 0;
    device.memory_bytes = try_call("DeviceTotalMem" + dialect_.suffix, &memory, handle) ? memory : 0;
    device.max_work_group = attribute(dialect_.max_threads_attribute, handle);
    device.local_memory_bytes = attribute(dialect_.shared_memory_attribute, handle);
    device.double_precision = true;
    return device;
  }

  Library library_;
  Dialect dialect_;
  int code_ = 0;
};

}  // namespace

Listing list_cuda() {
  return Lister(Library(Runtime::kCuda), {"cu", "_v2", 0x10de, 1, 8, 1000, 10, cuda_error_name}).list();
}

Listing list_hip() {
  return Lister(Library(Runtime::kHip), {"hip", "", 0x1002, 56, 74, 10'000'000, 100'000, hip_error_name})
      .list();
}

}  // namespace pleat::gpuapi
