#include "card_sensors.h"

#include <algorithm>

#include <unistd.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/host/desktop/programs.h"

#include "gpus/findings.h"

namespace pleat::host {
namespace {

using Seconds = std::chrono::duration<double>;

/// A process that has just ended is unknown for a reading or two.
constexpr int kReadingsUntilStrangersCount = 5;

std::optional<double> read_scaled(const fs::path& path, double divisor) {
  const auto value = parse_number<double>(read_attribute(path));
  return value ? std::optional(*value / divisor) : std::nullopt;
}

/// A video that is being decoded loses nothing to folding, so only these count.
bool is_shared_engine(std::string_view name) {
  return name == "gfx" || name == "render" || name == "compute" || name == "rcs" || name == "ccs";
}

}  // namespace

CardSensors::CardSensors(SensedCard card, SensorRoots roots)
    : card_(std::move(card)), roots_(std::move(roots)) {}

SensorReading CardSensors::read(MonoTime now) {
  if (card_.vendor == "nvidia" && !nvml_) {
    try {
      nvml_.emplace(card_.uuid, card_.pci);
    } catch (const Error& error) {
      why_no_nvml_ = error.what();
    }
  }
  SensorReading reading;
  if (nvml_) {
    reading = {.temperature_c = nvml_->temperature_c(), .power_w = nvml_->power_w()};
  }
  read_hwmon(reading, now);
  if (!reading.temperature_c) {
    reading.why_no_temperature = nvml_                  ? "NVML reports no temperature for it"
                                 : why_no_nvml_.empty() ? "its kernel driver offers none through hwmon"
                                                        : why_no_nvml_;
  }
  if (card_.load) {
    card_.vendor == "nvidia" ? read_nvml_load(reading) : read_drm_load(reading, now);
  }
  return reading;
}

void CardSensors::read_hwmon(SensorReading& reading, MonoTime now) {
  const fs::path monitors = roots_.sysfs / "bus/pci/devices" / card_.pci / "hwmon";
  for (const std::string& name : names_in(monitors)) {
    const fs::path folder = monitors / name;
    // The first is the one that tools show: the edge on AMD, and the package on Intel, whose Xe starts at 2.
    for (const char* file : {"temp1_input", "temp2_input"}) {
      reading.temperature_c = reading.temperature_c ? reading.temperature_c : read_scaled(folder / file, 1e3);
    }
    for (const char* file : {"power1_average", "power1_input"}) {
      reading.power_w = reading.power_w ? reading.power_w : read_scaled(folder / file, 1e6);
    }
    if (const auto joules = reading.power_w ? std::nullopt : read_scaled(folder / "energy1_input", 1e6)) {
      const auto last = std::exchange(last_energy_j_, std::pair(now, *joules));
      if (last && now > last->first && *joules >= last->second) {
        reading.power_w = (*joules - last->second) / Seconds(now - last->first).count();
      }
    }
  }
}

bool CardSensors::is_ours(int pid) const {
  if (descends_from(pid, roots_.own_pid, roots_.proc)) {
    return true;
  }
  // The work of MPS clients can be reported under their server, which has left our family.
  const fs::path process = roots_.proc / std::to_string(pid);
  return read_attribute(process / "comm").starts_with("nvidia-cuda-mps") &&
         read_attribute(process / "environ").find("/pleat-mps-") != std::string::npos;
}

void CardSensors::read_nvml_load(SensorReading& reading) {
  const std::optional<std::map<int, double>> loads = nvml_ ? nvml_->load_by_process() : std::nullopt;
  if (!loads) {
    reading.why_others_hidden = nvml_ ? "NVML does not report this card's load by process" : why_no_nvml_;
    return;
  }
  double others = 0;
  bool strangers = false;
  for (const auto& [pid, percent] : *loads) {
    // In a container NVML gives the host's numbers, so an unknown process may well be our own core.
    if (std::error_code ignored; !fs::exists(roots_.proc / std::to_string(pid), ignored)) {
      strangers = true;
    } else if (!is_ours(pid)) {
      others += percent;
    }
  }
  reading.others_percent = std::min(others, 100.0);
  readings_with_strangers_ = strangers ? readings_with_strangers_ + 1 : 0;
  if (readings_with_strangers_ >= kReadingsUntilStrangersCount) {
    reading.why_others_hidden = "the driver names processes that pleatd cannot see, as in a container";
  }
}

void CardSensors::add_counters(const fs::path& fdinfo, MonoTime now, Counters& counters) const {
  std::map<std::string, std::string> fields;
  for (const std::string& line : split(read_attribute(fdinfo), "\n")) {
    if (const std::vector<std::string> words = split(line); words.size() > 1) {
      fields[words[0].substr(0, words[0].size() - 1)] = words[1];
    }
  }
  const auto number = [&](const std::string& name) { return parse_number<double>(fields[name]); };
  for (const auto& [name, value] : fields["drm-pdev"] == card_.pci ? fields : decltype(fields){}) {
    const std::string engine = name.substr(name.rfind('-') + 1);
    const bool in_time = name == "drm-engine-" + engine;
    if (is_shared_engine(engine) && (in_time || name == "drm-cycles-" + engine)) {
      const double clock = in_time ? Seconds(now.time_since_epoch()).count() * 1e9
                                   : number("drm-total-cycles-" + engine).value_or(0);
      counters[{engine, fields["drm-client-id"]}] = {number(name).value_or(0), clock};
    }
  }
}

void CardSensors::read_drm_load(SensorReading& reading, MonoTime now) {
  Counters counters;
  for (const std::string& entry : names_in(roots_.proc)) {
    const std::optional<int> pid = parse_number<int>(entry);
    for (const std::string& fd : pid ? names_in(roots_.proc / entry / "fd") : std::set<std::string>{}) {
      std::error_code ignored;
      if (fs::read_symlink(roots_.proc / entry / "fd" / fd, ignored).parent_path() == "/dev/dri" &&
          !is_ours(*pid)) {
        add_counters(roots_.proc / entry / "fdinfo" / fd, now, counters);
      }
    }
  }
  std::map<std::string, double> shares;
  double busiest = 0;
  for (const auto& [key, counter] : counters) {
    if (const auto last = counters_.find(key);
        last != counters_.end() && counter.clock > last->second.clock) {
      shares[key.first] += (counter.busy - last->second.busy) / (counter.clock - last->second.clock);
      busiest = std::max(busiest, shares[key.first]);
    }
  }
  counters_ = std::move(counters);
  reading.others_percent = std::min(busiest, 1.0) * 100;
  if (access((roots_.proc / "1/fdinfo/0").c_str(), R_OK) != 0 && geteuid() != 0) {
    reading.why_others_hidden = "this card's driver shows pleatd only the programs of its own user";
  }
}

}  // namespace pleat::host
