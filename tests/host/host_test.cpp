#include <fmt/core.h>
#include <gmock/gmock.h>

#include "pleat/host/gpus/plan.h"
#include "pleat/host/gpus/probe.h"
#include "pleat/host/machine/system.h"

namespace pleat::host {
namespace {

class Host : public testing::Test {
 protected:
  void put(const std::string& name, std::string_view text) {
    fs::create_directories((root() / name).parent_path());
    write_file_atomically(root() / name, text);
  }
  const fs::path& root() const { return folder_.path(); }

 private:
  TemporaryDirectory folder_;
};

TEST_F(Host, SignatureChangesWithEachThingThatCallsForANewProbe) {
  const ProbeOptions options{
      .sysfs_root = root() / "sys",
      .dev_root = root() / "dev",
      .gpu_list = root() / "GPUs.txt",
      .environment = {{"LD_LIBRARY_PATH", root() / "lib"}, {"OCL_ICD_VENDORS", root() / "vendors"}}};
  std::string last = device_signature(options);
  const auto changed = [&] {
    const std::string before = std::exchange(last, device_signature(options));
    return before != last;
  };
  const std::string card = "sys/bus/pci/devices/0000:01:00.0/";

  put("dev/tty1", "");
  put(card + "vendor", "0x10de\n");
  EXPECT_FALSE(changed());
  put(card + "class", "0x030200\n");
  EXPECT_TRUE(changed());
  fs::create_symlink("../nvidia", root() / card / "driver");
  EXPECT_TRUE(changed());
  for (const char* file :
       {"sys/module/nvidia/version", "dev/nvidia0", "lib/libcuda.so.1", "vendors/a.icd", "GPUs.txt"}) {
    put(file, "580.95");
    EXPECT_TRUE(changed()) << file;
  }
  fs::last_write_time(root() / "lib/libcuda.so.1", fs::file_time_type::clock::now() - std::chrono::hours(1));
  EXPECT_TRUE(changed());
  EXPECT_FALSE(changed());
}

TEST_F(Host, TheTightestAncestorOfAControlGroupSetsTheLimits) {
  put("proc/meminfo", "MemTotal: 8000 kB\nMemFree: 1 kB\nMemAvailable: 6000 kB\n");
  put("proc/self/cgroup", "0::/outer/inner\n");
  EXPECT_EQ(describe_system(root()).available_memory_bytes, 6000 << 10);

  put("sys/fs/cgroup/outer/cpu.max", "150000 100000\n");
  put("sys/fs/cgroup/outer/memory.max", "5000\n");
  put("sys/fs/cgroup/outer/memory.stat", "anon 1000\nfile 3000\n");
  put("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  const System system = describe_system(root());

  EXPECT_EQ(system.usable_cpus, 1);
  EXPECT_EQ(system.total_memory_bytes, 5000);
  EXPECT_EQ(system.available_memory_bytes, 4000);
}

TEST_F(Host, VersionOneControlGroupsCountToo) {
  put("proc/meminfo", "MemTotal: 8000 kB\nMemAvailable: 6000 kB\n");
  put("proc/self/cgroup", "5:memory:/job\n4:cpu,cpuacct:/job\n");
  put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "20000\n");
  put("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
  const System system = describe_system(root());

  EXPECT_EQ(system.usable_cpus, 1);
  EXPECT_EQ(system.total_memory_bytes, 5000);
}

#ifdef __x86_64__
TEST_F(Host, TheProcessorIsTheOneThatTheKernelReports) {
  const Cpu cpu = describe_system().cpu;

  EXPECT_THAT(read_file("/proc/cpuinfo"),
              testing::HasSubstr(fmt::format("vendor_id\t: {}\ncpu family\t: {}\nmodel\t\t: {}\n", cpu.vendor,
                                             cpu.family, cpu.model)));
  constexpr std::uint64_t kSse2 = 1 << 26;
  constexpr std::uint64_t kLongMode = 1 << 29;
  EXPECT_TRUE(cpu.features & kSse2);
  EXPECT_TRUE(cpu.features_80000001 & kLongMode);
}
#endif

TEST_F(Host, FreeSpaceIsKnownBeforeTheFolderExists) {}

TEST(GpuChoice, NamesOnlyWhatEveryApiWillRecognise) {
  Gpu gpu{.vendor = "amd", .uuid = "a", .pci = "0000:03:00.0"};
  gpu.opencl = gpuapi::Device{.device_index = 2};
  EXPECT_EQ(gpu_choice(gpu), (coreapi::GpuChoice{.vendor = "amd", .opencl = {{0, 2}}}));

  gpu.hip = gpuapi::Device{.device_index = 1, .uuid = "a", .pci = gpu.pci};
  gpu.opencl = gpuapi::Device{.device_index = 2, .uuid = "b", .pci = gpu.pci};
  EXPECT_EQ(gpu_choice(gpu), (coreapi::GpuChoice{"", gpu.pci, "amd", {}, {{0, 1}}, {{0, 2}}}));

  gpu.opencl->uuid = "a";
  EXPECT_EQ(gpu_choice(gpu).uuid, "a");
}

}  // namespace
}  // namespace pleat::host
