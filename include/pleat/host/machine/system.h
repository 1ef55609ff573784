// Facts about this machine, for the work request and the log.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace pleat::host {

struct Cpu {
  /// amd64, x86 or arm64
  std::string architecture;
  /// "GenuineIntel"
  std::string vendor;
  std::string brand;
  /// CPUID leaf 1 EAX. This and the numbers below are 0 on other architectures.
  std::uint32_t signature = 0;
  std::uint32_t family = 0;
  std::uint32_t model = 0;
  std::uint32_t stepping = 0;
  /// ECX in the high half; in the low half leaf 1 EDX, leaf 7 EBX and leaf 0x80000001 EDX.
  std::uint64_t features = 0;
  std::uint64_t extended_features = 0;
  std::uint64_t features_80000001 = 0;
};

Cpu describe_cpu();

struct System {
  /// "Linux" or "Windows"
  std::string os_name;
  /// The same in the words of the protocol: "linux" or "win32".
  std::string os_type;
  /// "6.12.48+deb13-amd64" or "10.0.22631"
  std::string kernel_release;
  /// "6.12"
  std::string kernel_version;
  /// "2.36", or empty on Windows.
  std::string glibc_version;
  Cpu cpu;
  /// What the affinity mask and the control group's quota allow; at least 1.
  int usable_cpus = 1;
  /// Both within the control group's limit.
  std::uint64_t total_memory_bytes = 0;
  std::uint64_t available_memory_bytes = 0;
};

/// Cheap enough to call for each request. `root` holds proc and sys.
System describe_system(const std::filesystem::path& root = "/");

}  // namespace pleat::host
