// Both ends of the exchange with the child that reads the sensors. They are the same program, so it needs no
// version.
#include <cstdio>
#include <list>
#include <thread>

#include <fmt/core.h>

#include "pleat/base/text.h"

#include "card_sensors.h"

namespace pleat::host {
namespace {

constexpr std::string_view kSensorsFlag = "--read-sensors";
constexpr std::string_view kReadingMark = "pleat-reading";
constexpr int kFirstCardArgument = 4;
constexpr int kArgumentsPerCard = 5;
constexpr std::size_t kFields = 7;
constexpr Duration kInterval = std::chrono::seconds(1);

/// No field is empty, and none holds a tab.
std::string field(const std::optional<double>& value) {
  return value ? fmt::format("{:.2f}", *value) : "-";
}

std::string field(const std::string& text) {
  return " " + printable(text, 300);
}

}  // namespace

io::ProcessSpec sensor_process(const std::vector<SensedCard>& cards, const fs::path& sysfs_root) {
  io::ProcessSpec spec{io::same_program(),
                       {std::string(kSensorsFlag), sysfs_root.string(), std::to_string(io::process_id())}};
  for (const SensedCard& card : cards) {
    spec.arguments.insert(spec.arguments.end(), {std::to_string(card.key), card.vendor, card.uuid, card.pci,
                                                 card.load ? "load" : "-"});
  }
  return spec;
}

std::optional<std::pair<int, SensorReading>> decode_reading(std::string_view line) {
  const std::vector<std::string> fields = split(line, "\t");
  if (fields.size() != kFields || fields[0] != kReadingMark) {
    return std::nullopt;
  }
  return std::pair(parse_number<int>(fields[1]).value_or(-1),
                   SensorReading{parse_number<double>(fields[2]), parse_number<double>(fields[3]),
                                 parse_number<double>(fields[4]), std::string(trim(fields[5])),
                                 std::string(trim(fields[6]))});
}

std::optional<int> run_sensors_if_asked(int argc, char** argv) {
  if (argc < kFirstCardArgument || argv[1] != kSensorsFlag) {
    return std::nullopt;
  }
  io::forgo_crash_dumps();
  const SensorRoots roots{.sysfs = argv[2], .own_pid = parse_number<int>(argv[3]).value_or(0)};
  std::list<std::pair<std::string, CardSensors>> cards;
  for (int i = kFirstCardArgument; i + kArgumentsPerCard <= argc; i += kArgumentsPerCard) {
    const SensedCard card{0, argv[i + 1], argv[i + 2], argv[i + 3], std::string_view(argv[i + 4]) == "load"};
    cards.emplace_back(std::piecewise_construct, std::tuple(argv[i]), std::tuple(card, roots));
  }
  std::FILE* answer = io::reserve_standard_output();
  while (answer != nullptr && std::ferror(answer) == 0) {
    for (auto& [key, sensors] : cards) {
      const SensorReading reading = sensors.read(mono_now());
      fmt::print(answer, "{}\t{}\t{}\t{}\t{}\t{}\t{}\n", kReadingMark, key, field(reading.temperature_c),
                 field(reading.power_w), field(reading.others_percent), field(reading.why_no_temperature),
                 field(reading.why_others_hidden));
    }
    std::fflush(answer);
    std::this_thread::sleep_for(kInterval);
  }
  return 1;
}

}  // namespace pleat::host
