// The one snapshot that every front end shows.
#pragma once

#include "pleat/base/enum_names.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {

enum class SlotState { kRunning, kFinishing, kStopping, kReady, kPaused, kFailed, kDisabled };
/// As FAHClient spells them.
inline constexpr EnumNames<SlotState, 7> kSlotStateNames{
    {"RUNNING", "FINISHING", "STOPPING", "READY", "PAUSED", "FAILED", "DISABLED"}};

struct SlotStatus {
  SlotId id = 0;
  SlotType type = SlotType::kCpu;
  std::string device;
  std::string description;
  SlotState state = SlotState::kReady;
  /// Present whenever the slot is not folding.
  std::optional<Reason> reason;
  std::optional<Duration> retry_in;
  /// What the core last opened here, with the platforms that it had to pass over.
  std::optional<coreapi::Opened> opened;
  /// The share of the device's time that it may use now.
  int usage_percent = 100;
  std::optional<double> temperature_c;
  std::optional<double> power_w;
  /// How many units it may fold at once.
  int concurrency = 1;
  /// What does not stop it but is worth knowing, such as a missing sensor.
  std::vector<Reason> notes;
  /// What a person asked of it; kPause also for pause-on-start.
  Intent intent = Intent::kFold;
  /// It has an alert for not folding, and not only because its labs have no work.
  bool stalled = false;
};

struct UnitStatus {
  UnitRecord record;
  bool running = false;
  /// "stepping", "uploading" and so on.
  std::string activity;
  std::int64_t step = 0;
  std::optional<Duration> time_left;
  /// Since the core last really advanced.
  std::optional<Duration> progress_age;
  /// For one percent, at the speed so far.
  std::optional<Duration> frame_time;
  double credit_estimate = 0;
  double points_per_day = 0;
  /// Failed tries of its current transfer.
  int attempts = 0;
  /// Whether its core can pack a checkpoint to hand back; absent until the core is installed.
  std::optional<bool> native_core;
  std::uint64_t bytes_done = 0;
  std::uint64_t bytes_total = 0;
  /// Why its last transfer failed.
  std::optional<Reason> trouble;
  std::optional<Duration> retry_in;
};

/// Of the units that were credited.
struct Totals {
  double points = 0;
  std::int64_t units = 0;
  double simulated_ns = 0;

  Totals& operator+=(const Totals& more) {
    *this = {points + more.points, units + more.units, simulated_ns + more.simulated_ns};
    return *this;
  }
};

struct LabStatus {
  LabSpec spec;
  /// How many of its units are here, and whether any of them is folding.
  int units = 0;
  bool folding = false;
  /// Why it last gave no work, or took no result.
  std::optional<Reason> trouble;
  std::optional<Duration> retry_in;
  protocol::LabNews news;
  /// This machine's.
  Totals totals;
  /// The id under which it lists this machine; empty until it has first been asked for work.
  std::string host;

  /// Its own name for itself, if it gives one.
  const std::string& title() const { return news.title.empty() ? spec.name : news.title; }
};

struct Status {
  /// Present when there are no slots to speak for themselves.
  std::optional<Reason> reason;
  /// What is wrong with the daemon as a whole, such as a bad edit of config.xml.
  std::vector<Reason> problems;
  /// Whether nobody is at the machine; absent if that cannot be known.
  std::optional<bool> idle;
  std::vector<SlotStatus> slots;
  std::vector<UnitStatus> units;
  std::vector<LabStatus> labs;
  std::vector<Alert> alerts;
  /// For every lab, past or present.
  Totals totals;

  /// Null if it is not joined.
  const LabStatus* lab(const LabId& id) const;
};

Status describe(const State& state, Now now);

}  // namespace pleat::engine
