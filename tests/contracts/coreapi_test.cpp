#include "pleat/base/files.h"
#include "pleat/base/text.h"
#include "pleat/contracts/coreapi/channel.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/coreapi/manifest.h"
#include "pleat/contracts/coreapi/viewer.h"

#include "support/testing.h"

namespace pleat::coreapi {
namespace {

using testing::HasSubstr;

TEST(Viewer, TheFramesEndWhereTheirCountDoes) {
  const TemporaryDirectory folder;
  for (const int number : {kViewerFrames - 1, kViewerFrames}) {
    write_file_atomically(folder.path() / fmt::format("viewerFrame{}.json", number), "[[1,2,3]]");
  }

  EXPECT_EQ(read_viewer_frame(folder.path(), kViewerFrames - 1, 1), (ViewerFrame{{1, 2, 3}}));
  EXPECT_EQ(read_viewer_frame(folder.path(), kViewerFrames, 1), std::nullopt);
}

TEST(Launch, ACpuUnitGetsExactlyTheV8Arguments) {
  EXPECT_EQ(join(to_arguments({.directory = "-id", .lifeline_pid = 7, .cpus = 3}), " "),
            "-dir -id -suffix 01 -version 8.5.7 -lifeline 7 -np 3");
}

TEST(Launch, AGpuUnitGetsTheV8ArgumentsInOrderAndReadsThemBack) {
  const Launch launch{
      .directory = "-id",
      .lifeline_pid = 7,
      .gpu = GpuChoice{"u", "0000:01:00.0", "nvidia", ApiIndex{0, 1}, std::nullopt, ApiIndex{2, 3}}};

  EXPECT_EQ(
      join(to_arguments(launch), " "),
      "-dir -id -suffix 01 -version 8.5.7 -lifeline 7 -gpu-uuid u -gpu-platform cuda -gpu-vendor nvidia "
      "-opencl-platform 2 -opencl-device 3 -cuda-platform 0 -cuda-device 1 -gpu 3 -gpu-pci 0000:01:00.0");
  EXPECT_EQ(parse_arguments(to_arguments(launch)), launch);
}

TEST(Launch, TakesWhatVolunteersAddAndSkipsTheUnknown) {
  const Launch launch =
      parse_arguments(split("-dir 00 -cuda-device 0 -gpu 1 -noclean --disable-cuda -gpu-vendor=amd"));

  EXPECT_EQ(launch.gpu, (GpuChoice{.vendor = "amd", .opencl = ApiIndex{0, 1}}));
  EXPECT_ERROR(parse_arguments(split("-dir 00 -np many")), "-np must be a number");
  EXPECT_ERROR(parse_arguments({}), "-dir is missing");
}

TEST(UnitInfo, IsIgnoredUnlessItsCountsMakeSense) {
  EXPECT_EQ(decode_unit_info(encode(UnitInfo{0x50, 100, 18}))->done, 18);
  EXPECT_FALSE(decode_unit_info(encode(UnitInfo{0x50, 0, 0})));
  EXPECT_FALSE(decode_unit_info(encode(UnitInfo{0x50, 100, 101})));
  EXPECT_FALSE(decode_unit_info("short"));
}

TEST(Channel, CarriesReportsAndCommands) {
  const Opened opened{"OpenCL", "card", "u", "p", "mixed", {{"CUDA", "218", "Upgrade"}}};

  EXPECT_EQ(std::get<Opened>(*decode_report(encode(opened))), opened);
  EXPECT_EQ(std::get<Progress>(*decode_report(encode(Progress{Phase::kStepping, 5, 10}))).step, 5);
  EXPECT_EQ(decode_command(encode(Command{Command::Kind::kThrottle, 40}))->percent, 40);
}

TEST(Channel, SkipsWhatItDoesNotKnowAndTamesText) {
  for (const char* line : {"", "[]", "{", R"({"type":"later"})", R"({"type":"progress","phase":7})"}) {
    EXPECT_FALSE(decode_report(line)) << line;
  }
  const auto report = decode_report(R"({"type":"verdict","outcome":"bad-unit","reason":"a\nb","later":1})");
  EXPECT_EQ(std::get<Verdict>(*report).reason, R"(a\x0ab)");
}

TEST(Manifest, TamesItsTextAndRefusesATypeThatDoesNotFit) {
  const auto with_type = [](const std::string& type) {
    return decode_manifest(
        R"({"format":1,"version":"1\n\u001b","variant":"slim","openmm":"8","min_glibc":"2",)"
        R"("platforms":["C\rPU"],"type":)" +
            type + "}",
        "core.json");
  };

  EXPECT_EQ(with_type("80").version, R"(1\x0a\x1b)");
  EXPECT_EQ(with_type("80").platforms.at(0), R"(C\x0dPU)");
  for (const char* type : {"1e300", "-1e300", "80.5", "4294967376", "-2147483649", "true"}) {
    EXPECT_ERROR(with_type(type), "core.json is malformed: 'type' is not a whole number") << type;
  }
}

TEST(CudaFit, NamesTheCardOrTheDriver) {
  const CudaSupport support{"7.5", "12.1", "13.0", "580"};

  EXPECT_FALSE(cuda_misfit(support, "9.0", "13.0"));
  EXPECT_THAT(cuda_misfit(support, "3.0", "13.0")->reason, HasSubstr("card is too old"));
  EXPECT_THAT(cuda_misfit(support, "99.0", "13.0")->reason, HasSubstr("card is too new"));
  EXPECT_EQ(cuda_misfit(support, "9.0", "12.9")->remedy, "Upgrade to NVIDIA driver 580 or newer");
}

}  // namespace
}  // namespace pleat::coreapi
