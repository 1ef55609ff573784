// What can happen to the daemon. Every effect that takes time comes back as one of these.
#pragma once

#include <variant>

#include "pleat/base/exit_cause.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {

enum class Fault {
  /// Network or server trouble, which passes.
  kNetwork,
  /// The server has nothing for this request.
  kNoWork,
  /// What arrived failed a check of signature, hash or form.
  kInvalid,
  kHost,
  kDiskFull,
  /// The device, its driver or the core's fit to them.
  kDevice,
  /// Our stored copy no longer matches its hash.
  kCoreDamaged,
  kUnitDamaged,
  kResultDamaged,
  /// MPS cannot be used.
  kNoSharing,
};

struct Failure {
  Fault fault = Fault::kNetwork;
  Reason reason;
  std::optional<Duration> retry_after;
};

/// The first event: what the last daemon left.
struct Restored {
  std::vector<UnitRecord> units;
  std::vector<SlotRecord> slots;
  std::set<std::string> passed_tests;
  /// The slots' records are lost, so any of them may have been paused.
  bool pauses_lost = false;
  std::vector<LabAccountRecord> accounts;
  std::vector<Alert> alerts;
};

/// The options or the devices changed.
struct Configured {
  Policy policy;
  std::vector<SlotSpec> slots;
};

struct Tick {};

struct WorkOffered {
  SlotId slot = 0;
  UnitTerms terms;
};

struct RequestFailed {
  SlotId slot = 0;
  Failure failure;
  LabId lab;
};

struct CoreInstalled {
  UnitId unit;
  CoreInfo core;
};

struct Downloaded {
  UnitTerms terms;
};

struct Sent {
  UnitId unit;
  Outcome outcome = Outcome::kCredited;
  double credit = 0;
  std::string reason;
};

/// InstallCore, Download or Send did not succeed.
struct JobFailed {
  UnitId unit;
  Failure failure;
};

struct Transferred {
  UnitId unit;
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

struct ExpiryChecked {
  UnitId unit;
  /// False also when the server could not say.
  bool expired = false;
};

struct CoreProgressed {
  RunId run = 0;
  coreapi::Progress progress;
};

struct CoreOpened {
  RunId run = 0;
  coreapi::Opened opened;
};

struct CoreExited {
  RunId run = 0;
  /// If it did not exit, a number for the log that is none of a core's own codes.
  int code = 0;
  ExitCause cause = ExitCause::kExited;
  /// The system's words for the log, such as "signal 6".
  std::string ended_by;
  std::optional<coreapi::Verdict> verdict;
  bool has_result = false;
  /// The result is a Pleat core's, and of a finished unit.
  bool result_is_finished = false;
  /// The end of its standard error, where the loader's complaints go.
  std::string last_words;
};

/// The core was not started, or was refused while it ran.
struct LaunchFailed {
  RunId run = 0;
  Failure failure;
};

struct SetIntent {
  /// Every slot if absent.
  std::optional<SlotId> slot;
  Intent intent = Intent::kFold;
  /// For kPause: how long until it ends by itself.
  std::optional<Duration> length;
};

/// Gives a unit up: as kDumped or kHandedBack.
struct GiveUp {
  UnitId unit;
  Delivery delivery = Delivery::kDumped;
};

struct Sensed {
  Surroundings surroundings;
};

/// About once a second, for each slot that needs it.
struct SensorsRead {
  SlotId slot = 0;
  host::SensorReading reading;
};

/// The machine counts as idle from each that is shown until it is hidden.
struct ScreensaverShown {
  bool shown = false;
};

struct NewsHeard {
  LabId lab;
  protocol::LabNews news;
};

struct Shutdown {};

using Event =
    std::variant<Restored, Configured, Tick, WorkOffered, RequestFailed, CoreInstalled, Downloaded, Sent,
                 JobFailed, Transferred, ExpiryChecked, CoreProgressed, CoreOpened, CoreExited, LaunchFailed,
                 SetIntent, GiveUp, Sensed, SensorsRead, ScreensaverShown, NewsHeard, Shutdown>;

}  // namespace pleat::engine
