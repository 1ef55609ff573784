// The rules by which a slot shares the machine, and what they are judged on.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pleat/client/config/desktop.h"
#include "pleat/client/engine/thermostat.h"
#include "pleat/host/desktop/presence.h"
#include "pleat/host/desktop/time_zone.h"
#include "pleat/host/sensors/power_supply.h"
#include "pleat/host/sensors/sensor_reading.h"

namespace pleat::engine {

using config::Rules;

/// What goes on in the machine. Only what some rule depends on is kept up to date.
struct Surroundings {
  host::PowerSupply power;
  /// Those names of `pause_for` that a process answers to.
  std::set<std::string> programs;
  std::optional<host::Presence> presence;
  /// It is about to sleep or to shut down.
  bool going_down = false;
  /// Why a request to keep it awake has failed.
  std::string why_sleep_not_blocked;
  host::TimeZone zone;

  bool operator==(const Surroundings&) const = default;
};

/// What the daemon must watch and hold for a slot.
struct Needs {
  bool sensors = false;
  bool delay_sleep = false;
  bool block_sleep = false;

  bool operator==(const Needs&) const = default;
};

/// What a slot has learnt from following its rules.
struct RuleState {
  std::optional<host::SensorReading> reading;
  MonoTime read_at;
  Thermostat thermostat;
  bool yielding = false;
  /// Since when the other programs' load has called for the opposite.
  std::optional<MonoTime> yield_doubted_since;
  /// Recent scheduled time, and how much of it the rules that nobody can foresee have left open.
  double scheduled_s = 0;
  double open_s = 0;
  /// When that was last counted, and whether they were open then; absent outside scheduled time.
  std::optional<std::pair<MonoTime, bool>> counted;
  Needs needs;
  /// The pause that the log last told of.
  std::string announced;
};

}  // namespace pleat::engine
