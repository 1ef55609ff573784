#include "pleat/client/engine/rules.h"

namespace pleat::engine {

Rules to_rules(const config::Lookup& option, config::SlotType type) {
  const bool gpu = type == config::SlotType::kGpu;
  const bool light = option.text("power") == "light";
  Rules rules{.switched_off = gpu && light,
              .usage_percent = option.integer(gpu ? "gpu-usage" : "cpu-usage"),
              .active_usage_percent = option.integer("active-usage"),
              .schedule = config::parse_schedule(option.text("schedule")),
              .pause_for = config::parse_program_names(option.text("pause-while-running")),
              .only_when_idle = option.flag("idle"),
              .idle_time = option.seconds("idle-seconds"),
              .pause_on_battery = light || option.flag("pause-on-battery"),
              .block_sleep = option.flag("disable-sleep-when-active")};
  if (const int degrees = option.integer("max-temperature"); degrees > 0) {
    rules.max_temperature_c = degrees;
  }
  if (gpu && option.flag("yield-gpu")) {
    rules.yield_percent = option.integer("yield-gpu-percent");
  }
  return rules;
}

}  // namespace pleat::engine
