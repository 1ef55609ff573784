// What the kernel's hwmon and DRM statistics say of a card.
#include <algorithm>

#include <unistd.h>

#include "pleat/base/text.h"
#include "pleat/host/desktop/programs.h"

#include "gpus/findings.h"
#include "sensors/card_sensors.h"

namespace pleat::host {
namespace {

using Seconds = std::chrono::duration<double>;

std::optional<double> read_scaled(const fs::path& path, double divisor) {
  const auto value = parse_number<double>(read_attribute(path));
  return value ? std::optional(*value / divisor) : std::nullopt;
}

/// A video that is being decoded loses nothing to folding, so only these count.
bool is_shared_engine(std::string_view name) {
  return name == "gfx" || name == "render" || name == "compute" || name == "rcs" || name == "ccs";
}

}  // namespace

const char* CardSensors::why_no_kernel_sensors() {
  return "its kernel driver offers none through hwmon";
}

bool CardSensors::is_visible(int pid) const {
  std::error_code ignored;
  return fs::exists(roots_.proc / std::to_string(pid), ignored);
}

void CardSensors::read_kernel_sensors(SensorReading& reading, MonoTime now) {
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

void CardSensors::read_kernel_load(SensorReading& reading, MonoTime now) {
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
