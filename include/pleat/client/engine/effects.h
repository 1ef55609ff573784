// What the engine asks for. Changes are committed before any action is taken, and every action can be
// repeated.
#pragma once

#include <variant>

#include "pleat/base/log.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {

struct TestResult {
  std::string key;
  bool passed = false;
};

/// Removes the accounts of a lab that is no longer joined.
struct AccountsClosed {
  LabId lab;
};

/// An alert has started or ended. At its end, the reason says why it is over.
struct AlertChange {
  Alert alert;
  bool ended = false;
};

/// What must be stored.
using Change = std::variant<UnitRecord, ClosedUnit, SlotRecord, TestResult, LabAccountRecord, AccountsClosed,
                            AlertChange>;

/// Answered by WorkOffered or RequestFailed.
struct RequestWork {
  SlotId slot = 0;
  /// "WU00:FS01:", as in the other actions that log.
  std::string label;
  /// Besides those that the options exclude.
  std::set<ProjectId> excluded_projects;
  /// What the slot's rules allow.
  int hours_per_week = 7 * 24;
  int usage_percent = 100;
  LabId lab;
};

/// Answered by CoreInstalled or JobFailed.
struct InstallCore {
  UnitId unit;
  LabId lab;
  CoreRef core;
  std::string label;
  SlotId slot = 0;
};

/// Claims the unit and fetches its payload. Answered by Downloaded or JobFailed.
struct Download {
  UnitId unit;
  LabId lab;
  std::string label;
  SlotId slot = 0;
};

/// Answered by Sent or JobFailed.
struct Send {
  UnitId unit;
  LabId lab;
  Delivery delivery = Delivery::kFinished;
  std::string label;
  SlotId slot = 0;
};

/// Answered by ExpiryChecked.
struct CheckExpiry {
  UnitId unit;
  LabId lab;
};

/// Answered by CoreExited or LaunchFailed.
struct LaunchCore {
  RunId run = 0;
  coreapi::Task task = coreapi::Task::kFold;
  UnitId unit;
  LabId lab;
  SlotId slot = 0;
  CoreRef core;
  std::string label;
  /// It gets ready, then waits for ReleaseCore.
  bool hold = false;
  /// As in CoreRun.
  int thread_percent = 0;
};

struct ReleaseCore {
  RunId run = 0;
};

struct ThrottleCore {
  RunId run = 0;
  int percent = 100;
};

struct StopCore {
  RunId run = 0;
};

struct KillCore {
  RunId run = 0;
};

struct RemoveUnitFiles {
  UnitId unit;
  bool keep_evidence = false;
};

/// Removes every cached core but these.
struct PruneCores {
  std::set<std::string> keep;
};

/// Removes the files of a lab that is being left and is owed nothing, and then the lab from the options.
struct RemoveLab {
  LabId lab;
};

struct ProbeDevices {};

struct Log {
  log::Level level = log::Level::kInfo;
  std::string text;
};

struct Exit {
  ExitCode code = ExitCode::kAsAsked;
};

using Action =
    std::variant<RequestWork, InstallCore, Download, Send, CheckExpiry, LaunchCore, ReleaseCore, ThrottleCore,
                 StopCore, KillCore, RemoveUnitFiles, PruneCores, RemoveLab, ProbeDevices, Log, Exit>;

/// A slot's device or host has begun to fail.
struct SlotFailure {
  SlotId slot = 0;
  Reason reason;
};

struct Effects {
  std::vector<Change> changes;
  std::vector<Action> actions;
  /// When to send a Tick, unless another event comes first.
  std::optional<MonoTime> wake_at;
  /// Only of the slots whose needs have changed.
  std::map<SlotId, Needs> needs;
  std::vector<SlotFailure> failures;
  /// A stop has begun, which may take this long.
  std::optional<Duration> stopping;
};

}  // namespace pleat::engine
