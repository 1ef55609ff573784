#include <cstdlib>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "pleat/host/desktop/programs.h"
#include "pleat/host/desktop/time_zone.h"
#include "pleat/host/sensors/power_supply.h"

#include "src/host/sensors/card_sensors.h"

namespace pleat::host {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr int kDaemon = 4'500'000;

class Sensing : public testing::Test {
 protected:
  void put(const std::string& name, std::string_view text) {
    fs::create_directories((root() / name).parent_path());
    fs::remove(root() / name);
    OutputFile(root() / name).write(text);
  }

  void supply(const std::string& name, const std::map<std::string, std::string>& attributes) {
    for (const auto& [attribute, value] : attributes) {
      put(fmt::format("class/power_supply/{}/{}", name, attribute), value + "\n");
    }
  }

  /// In `command`, "|" ends a word.
  void process(int pid, const std::string& name, std::string command, int parent = 1) {
    std::ranges::replace(command, '|', '\0');
    put(fmt::format("{}/cmdline", pid), command);
    put(fmt::format("{}/comm", pid), name.substr(0, 15) + "\n");
    put(fmt::format("{}/stat", pid), fmt::format("{} ({}) S {} 0 0", pid, name, parent));
  }

  void gpu_client(int pid, int fd, const std::string& statistics) {
    put(fmt::format("{}/fdinfo/{}", pid, fd), fmt::format("drm-client-id:\t{}\n{}", pid, statistics));
    std::error_code exists;
    fs::create_directories(root() / fmt::format("{}/fd", pid));
    fs::create_symlink("/dev/dri/renderD128", root() / fmt::format("{}/fd/{}", pid, fd), exists);
  }

  CardSensors card() const {
    return {{.vendor = "amd", .pci = "0000:03:00.0", .load = true}, {root(), root(), kDaemon}};
  }

  const fs::path& root() const { return folder_.path(); }

 private:
  TemporaryDirectory folder_;
};

TEST_F(Sensing, ADesktopIsNeverOnTheBatteryOfItsMouse) {
  supply("hidpp_battery_0", {{"type", "Battery"}, {"scope", "Device"}, {"status", "Discharging"}});
  supply("ucsi-source-psy", {{"type", "USB"}, {"online", "0"}});
  EXPECT_EQ(read_power_supply(root()), PowerSupply{});

  supply("ups", {{"type", "UPS"}, {"status", "Full"}});
  EXPECT_EQ(read_power_supply(root()), (PowerSupply{true, false}));
  supply("ups", {{"status", "Discharging"}});
  EXPECT_TRUE(read_power_supply(root()).on_battery);
}

TEST_F(Sensing, ALaptopIsOnMainsThroughAnyAdapterWhateverItsName) {
  supply("BAT0", {{"type", "Battery"}, {"status", "Full"}});
  supply("BAT1", {{"type", "Battery"}, {"status", "Discharging"}});
  supply("mouse-cable", {{"type", "USB"}, {"scope", "Device"}, {"online", "1"}});
  for (const auto& [name, type] : {std::pair("ADP1", "Mains"), {"ACAD", "Mains"}, {"tcpm-source", "USB"}}) {
    supply(name, {{"type", type}, {"online", "1"}});
    EXPECT_FALSE(read_power_supply(root()).on_battery) << name;
    supply(name, {{"online", "0"}});
    EXPECT_TRUE(read_power_supply(root()).on_battery) << name;
  }
  supply("BAT1", {{"present", "0"}});
  EXPECT_TRUE(read_power_supply(root()).on_battery) << "just unplugged, and still full";
}

TEST_F(Sensing, ProgramsAreFoundUnderWineProtonAndInterpreters) {
  process(kDaemon + 1, "MainThread", R"(Z:\games\Hollow Knight\Hollow Knight.exe|-dx11|)");
  process(kDaemon + 2, "wine64-preloader", "/proton/wine64-preloader|/proton/wine64|/games/Hades.EXE|");
  process(kDaemon + 3, "java", "java|-Xmx4g|-jar|/opt/minecraft.jar|");
  process(kDaemon + 4, "blender", "/opt/blender --background|");
  process(kDaemon + 5, "a-very-long-program-name", "./a-very-long-program-name|");
  const std::set<std::string> names{"hollow knight", "hades.exe", "mine*", "Blender",
                                    "a-very-long-program-name"};

  EXPECT_EQ(find_running(names, root()), names);
}

TEST_F(Sensing, AMentionAZombieAndOurOwnChildAreNotThatProgram) {
  process(kDaemon + 1, "vim", "vim|hades|");
  process(kDaemon + 2, "hades", "");
  process(kDaemon + 3, "hades", "hades|", getpid());
  process(kDaemon + 4, "hades2", "hades2|");

  EXPECT_THAT(find_running({"hades"}, root()), ElementsAre());
}

TEST_F(Sensing, HwmonGivesDegreesAndWattsOrSaysThatItHasNone) {
  const std::string hwmon = "bus/pci/devices/0000:03:00.0/hwmon/hwmon4/";
  CardSensors sensors = card();
  EXPECT_THAT(sensors.read(MonoTime(1s)).why_no_temperature, HasSubstr("hwmon"));

  put(hwmon + "temp2_input", "61500\n");
  put(hwmon + "energy1_input", "1000000\n");
  sensors.read(MonoTime(2s));
  put(hwmon + "energy1_input", "301000000\n");
  const SensorReading counted = sensors.read(MonoTime(4s));
  EXPECT_EQ(counted.temperature_c, 61.5);
  EXPECT_EQ(counted.power_w, 150);

  put(hwmon + "power1_average", "212000000\n");
  EXPECT_EQ(sensors.read(MonoTime(5s)).power_w, 212);
}

TEST_F(Sensing, OnlyOtherProgramsOnThisCardCountAsLoad) {
  process(kDaemon + 1, "FahCore) 50", "FahCore_50|", kDaemon);
  CardSensors sensors = card();
  const auto after = [&](int seconds) {
    const auto time = [&](const char* pci, const char* engine, int percent) {
      return fmt::format("drm-pdev:\t{}\ndrm-engine-{}:\t{} ns\n", pci, engine,
                         seconds * 10'000'000L * percent);
    };
    gpu_client(kDaemon + 1, 3, time("0000:03:00.0", "compute", 90));
    gpu_client(kDaemon + 2, 3, time("0000:03:00.0", "gfx", 30));
    gpu_client(kDaemon + 2, 4, time("0000:03:00.0", "gfx", 30));
    gpu_client(kDaemon + 3, 3, time("0000:04:00.0", "gfx", 80));
    gpu_client(kDaemon + 4, 3, time("0000:03:00.0", "dec", 80));
    gpu_client(kDaemon + 5, 3,
               fmt::format("drm-pdev:\t0000:03:00.0\ndrm-cycles-gfx:\t{}\ndrm-total-cycles-gfx:\t{}\n",
                           seconds * 10, seconds * 100));
    return sensors.read(MonoTime(seconds * 1s)).others_percent.value();
  };

  EXPECT_EQ(after(1), 0);
  EXPECT_NEAR(after(3), 40, 0.01);
}

TEST(TimeZone, ListsTheYearsChangesToTheSecond) {
  setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  const TimeZone zone = read_time_zone(parse_iso("2026-01-10T05:00:00Z").value());
  unsetenv("TZ");

  EXPECT_THAT(zone.offsets,
              ElementsAre(Pair(WallTime::min(), 1h), Pair(parse_iso("2026-03-29T01:00:00Z"), 2h),
                          Pair(parse_iso("2026-10-25T01:00:00Z"), 1h)));
}

}  // namespace
}  // namespace pleat::host
