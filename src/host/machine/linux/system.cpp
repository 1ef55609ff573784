#include "pleat/host/machine/system.h"

#include <algorithm>
#include <array>
#include <thread>

#include <gnu/libc-version.h>
#include <sched.h>
#include <sys/utsname.h>

#include "pleat/base/text.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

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
  System system{"Linux",        "linux",          kernel.release, join(numbers, "."), gnu_get_libc_version(),
                describe_cpu(), usable_cpus(root)};
  read_memory(root, system);
  return system;
}

}  // namespace pleat::host
