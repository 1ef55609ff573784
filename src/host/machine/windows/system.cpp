#include "pleat/host/machine/system.h"

#include "pleat/system/io/this_process.h"
#include "pleat/system/windows/api.h"

namespace pleat::host {

System describe_system(const fs::path& /*root*/) {
  OSVERSIONINFOW version{sizeof version};
  GetVersionExW(&version);
  MEMORYSTATUSEX memory{sizeof memory};
  GlobalMemoryStatusEx(&memory);
  const std::string number = fmt::format("{}.{}", version.dwMajorVersion, version.dwMinorVersion);
  return {.os_name = "Windows",
          .os_type = "win32",
          .kernel_release = fmt::format("{}.{}", number, version.dwBuildNumber),
          .kernel_version = number,
          .cpu = describe_cpu(),
          .usable_cpus = io::allowed_cpus(),
          .total_memory_bytes = memory.ullTotalPhys,
          .available_memory_bytes = memory.ullAvailPhys};
}

}  // namespace pleat::host
