#include "pleat/host/machine/system.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

#include <gnu/libc-version.h>
#include <sched.h>
#include <sys/utsname.h>
#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "pleat/base/text.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

#if defined(__x86_64__) || defined(__i386__)
struct Registers {
  std::uint32_t eax = 0;
  std::uint32_t ebx = 0;
  std::uint32_t ecx = 0;
  std::uint32_t edx = 0;
};

Registers cpuid(std::uint32_t leaf) {
  Registers out;
  __get_cpuid_count(leaf, 0, &out.eax, &out.ebx, &out.ecx, &out.edx);
  return out;
}

std::string as_text(std::initializer_list<std::uint32_t> words) {
  std::string text(words.size() * sizeof(std::uint32_t), '\0');
  std::memcpy(text.data(), words.begin(), text.size());
  return text.substr(0, text.find('\0'));
}

std::uint64_t combine(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

Cpu describe_cpu() {
  const Registers vendor = cpuid(0);
  const Registers basic = cpuid(1);
  const Registers extended = cpuid(7);
  const Registers amd = cpuid(0x80000001);
  std::string brand;
  for (const std::uint32_t leaf : {0x80000002, 0x80000003, 0x80000004}) {
    const Registers part = cpuid(leaf);
    brand += as_text({part.eax, part.ebx, part.ecx, part.edx});
  }
  const std::uint32_t family = basic.eax >> 8 & 0xf;
  const std::uint32_t high_model = family == 6 || family == 15 ? basic.eax >> 12 & 0xf0 : 0;
  return {.architecture = sizeof(void*) == 8 ? "amd64" : "x86",
          .vendor = as_text({vendor.ebx, vendor.edx, vendor.ecx}),
          .brand = std::string(trim(brand)),
          .signature = basic.eax,
          .family = family + (family == 15 ? basic.eax >> 20 & 0xff : 0),
          .model = high_model | (basic.eax >> 4 & 0xf),
          .stepping = basic.eax & 0xf,
          .features = combine(basic.ecx, basic.edx),
          .extended_features = combine(extended.ecx, extended.ebx),
          .features_80000001 = combine(amd.ecx, amd.edx)};
}
#else
Cpu describe_cpu() {
  return {.architecture = "arm64", .vendor = "ARM", .brand = "ARM"};
}
#endif

std::optional<std::uint64_t> number_in(const fs::path& file) {
  return parse_number<std::uint64_t>(read_attribute(file));
}

/// The number after `key` in a file such as meminfo.
std::optional<std::uint64_t> keyed_number(const fs::path& file, std::string_view key) {
  const std::vector<std::string> words = split(read_attribute(file));
  const auto found = std::ranges::find(words, key);
  return words.end() - found >= 2 ? parse_number<std::uint64_t>(found[1]) : std::nullopt;
}

/// The process's control groups for one controller and all their ancestors, in version 1 and version 2.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  for (const std::string& line : split(read_attribute(root / "proc/self/cgroup"), "\n")) {
    // "0::/a/b" or "4:cpu,cpuacct:/a/b"
    const std::size_t slash = line.find(":/");
    const bool unified = line.starts_with("0::");
    if (slash == std::string::npos ||
        (!unified && std::ranges::count(split(line.substr(0, slash), ":,"), controller) == 0)) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const std::string& part : split(line.substr(slash + 1), "/")) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

int usable_cpus(const fs::path& root) {
  std::array<cpu_set_t, 8> mask{};
  std::uint64_t count = sched_getaffinity(0, sizeof mask, mask.data()) == 0
                            ? CPU_COUNT_S(sizeof mask, mask.data())
                            : std::thread::hardware_concurrency();
  for (const fs::path& group : control_groups(root, "cpu")) {
    const std::vector<std::string> both = split(read_attribute(group / "cpu.max"));
    const auto quota =
        both.size() == 2 ? parse_number<std::uint64_t>(both[0]) : number_in(group / "cpu.cfs_quota_us");
    const auto period =
        both.size() == 2 ? parse_number<std::uint64_t>(both[1]) : number_in(group / "cpu.cfs_period_us");
    if (quota && period.value_or(0) > 0) {
      // Rounded down, because threads that wait for each other suffer badly from being throttled.
      count = std::min(count, *quota / *period);
    }
  }
  return std::max(1, static_cast<int>(count));
}

void read_memory(const fs::path& root, System& system) {
  const fs::path meminfo = root / "proc/meminfo";
  system.total_memory_bytes = keyed_number(meminfo, "MemTotal:").value_or(0) << 10;
  system.available_memory_bytes = keyed_number(meminfo, "MemAvailable:").value_or(0) << 10;
  for (const fs::path& group : control_groups(root, "memory")) {
    const bool unified = !number_in(group / "memory.limit_in_bytes");
    const std::optional<std::uint64_t> limit =
        number_in(group / (unified ? "memory.max" : "memory.limit_in_bytes"));
    if (limit) {
      // Cached files are charged to the group, but give way.
      const std::uint64_t used =
          std::min(*limit, keyed_number(group / "memory.stat", unified ? "anon" : "total_rss").value_or(0));
      system.total_memory_bytes = std::min(system.total_memory_bytes, *limit);
      system.available_memory_bytes = std::min(system.available_memory_bytes, *limit - used);
    }
  }
}

}  // namespace

System describe_system(const fs::path& root) {
  utsname kernel{};
  uname(&kernel);
  std::vector<std::string> numbers = split(kernel.release, ".-+");
  numbers.resize(2, "0");
  System system{kernel.release, join(numbers, "."), gnu_get_libc_version(), describe_cpu(),
                usable_cpus(root)};
  read_memory(root, system);
  return system;
}

}  // namespace pleat::host
