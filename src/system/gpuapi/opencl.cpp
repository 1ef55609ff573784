#define CL_TARGET_OPENCL_VERSION 300

#include <array>

#include <CL/cl_ext.h>

#include "pleat/base/text.h"
#include "pleat/system/gpuapi/identity.h"

#include "library.h"

namespace pleat::gpuapi {
namespace {

// Vendors' queries from before cl_khr_pci_bus_info.
constexpr cl_device_info kNvidiaBus = 0x4008;
constexpr cl_device_info kNvidiaSlot = 0x4009;
constexpr cl_device_info kNvidiaDomain = 0x400A;
constexpr cl_device_info kAmdTopology = 0x4037;

struct AmdTopology {
  static constexpr cl_uint kPcie = 1;

  cl_uint type;
  std::array<cl_uchar, 17> unused;
  cl_uchar bus;
  cl_uchar slot;
  cl_uchar function;
};

class DeviceInfo {
 public:
  DeviceInfo(const Library& loader, cl_device_id device)
      : query_(loader.require<decltype(clGetDeviceInfo)>("clGetDeviceInfo")),
        device_(device),
        extensions_(" " + text(CL_DEVICE_EXTENSIONS) + " ") {}

  template <typename Value>
  std::optional<Value> get(cl_device_info what) const {
    Value value{};
    return query_(device_, what, sizeof value, &value, nullptr) == CL_SUCCESS ? std::optional(value)
                                                                              : std::nullopt;
  }

  std::string text(cl_device_info what) const {
    std::vector<char> buffer(64 << 10);
    query_(device_, what, buffer.size() - 1, buffer.data(), nullptr);
    return std::string(trim(buffer.data()));
  }

  bool has(const std::string& extension) const {
    return extensions_.find(" " + extension + " ") != std::string::npos;
  }

 private:
  decltype(clGetDeviceInfo)* query_;
  cl_device_id device_;
  std::string extensions_;
};

std::optional<PciAddress> pci_address(const DeviceInfo& info) {
  if (const auto bus = info.get<cl_device_pci_bus_info_khr>(CL_DEVICE_PCI_BUS_INFO_KHR)) {
    return PciAddress{bus->pci_domain, bus->pci_bus, bus->pci_device, bus->pci_function};
  }
  if (info.has("cl_nv_device_attribute_query")) {
    const auto bus = info.get<cl_uint>(kNvidiaBus);
    const auto slot = info.get<cl_uint>(kNvidiaSlot);
    if (bus && slot) {
      return PciAddress{info.get<cl_uint>(kNvidiaDomain).value_or(0), *bus, *slot >> 3, *slot & 7};
    }
  }
  if (info.has("cl_amd_device_attribute_query")) {
    const auto topology = info.get<AmdTopology>(kAmdTopology);
    if (topology && topology->type == AmdTopology::kPcie) {
      return PciAddress{0, topology->bus, topology->slot, topology->function};
    }
  }
  return std::nullopt;
}

Device describe(const DeviceInfo& info, int platform_index, int device_index) {
  Device device{platform_index, device_index, info.text(CL_DEVICE_NAME)};
  if (const auto uuid = info.get<std::array<char, CL_UUID_SIZE_KHR>>(CL_DEVICE_UUID_KHR)) {
    device.uuid = format_uuid({uuid->data(), uuid->size()});
  }
  // Address zero is the host bridge, so it means "unknown".
  if (const auto address = pci_address(info); address && *address != PciAddress{}) {
    device.pci = format_pci(*address);
  }
  device.vendor_id = info.get<cl_uint>(CL_DEVICE_VENDOR_ID).value_or(0);
  // "OpenCL 3.0 CUDA"
  const std::vector<std::string> version = split(info.text(CL_DEVICE_VERSION));
  device.compute = version.size() > 1 ? version[1] : "";
  device.driver = info.text(CL_DRIVER_VERSION);
  device.memory_bytes = info.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE).value_or(0);
  device.max_work_group = info.get<std::size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE).value_or(0);
  device.local_memory_bytes = info.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE).value_or(0);
  device.double_precision = info.has("cl_khr_fp64");
  device.is_cpu = (info.get<cl_device_type>(CL_DEVICE_TYPE).value_or(0) & CL_DEVICE_TYPE_GPU) == 0;
  return device;
}

/// Windows offers each card a second time, through Direct3D, with neither its address nor double precision.
bool is_mapping_layer(const Library& loader, cl_platform_id platform) {
  std::array<char, 256> name{};
  loader.require<decltype(clGetPlatformInfo)>("clGetPlatformInfo")(platform, CL_PLATFORM_NAME,
                                                                   name.size() - 1, name.data(), nullptr);
  return std::string_view(name.data()) == "OpenCLOn12";
}

std::vector<Device> list_devices(const Library& loader) {
  constexpr cl_uint kMost = 256;
  std::array<cl_platform_id, kMost> platforms{};
  cl_uint platform_count = 0;
  if (loader.require<decltype(clGetPlatformIDs)>("clGetPlatformIDs")(kMost, platforms.data(),
                                                                     &platform_count) != CL_SUCCESS) {
    return {};
  }
  std::vector<Device> devices;
  for (cl_uint platform = 0; platform < std::min(platform_count, kMost); ++platform) {
    if (is_mapping_layer(loader, platforms[platform])) {
      continue;
    }
    std::array<cl_device_id, kMost> ids{};
    cl_uint count = 0;
    // The types that OpenMM asks for, so that the indices are its own.
    if (loader.require<decltype(clGetDeviceIDs)>("clGetDeviceIDs")(platforms[platform],
                                                                   CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU,
                                                                   kMost, ids.data(), &count) != CL_SUCCESS) {
      continue;
    }
    for (cl_uint index = 0; index < std::min(count, kMost); ++index) {
      devices.push_back(
          describe(DeviceInfo(loader, ids[index]), static_cast<int>(platform), static_cast<int>(index)));
    }
  }
  drop_shared_uuids(devices);
  return devices;
}

}  // namespace

Listing list_opencl() {
  const Library loader(Runtime::kOpenCl);
  if (!loader) {
    return loader.failure();
  }
  try {
    std::vector<Device> devices = list_devices(loader);
    return devices.empty() ? explain_no_devices() : Listing{std::move(devices)};
  } catch (const Error& error) {
    return {.error = error.what(), .load_failed = true};
  }
}

}  // namespace pleat::gpuapi
