// What the engine asks for. Changes are committed before any action is taken, and every action can be
// repeated.
#pragma once

#include <variant>

#include "pleat/base/log.h"
#include "pleat/engine/state.h"

namespace pleat::engine {

struct TestResult {
  std::string key;
  bool passed = false;
};

/// What must be stored.
using Change = std::variant<UnitRecord, ClosedUnit, SlotRecord, TestResult>;

/// Answered by WorkOffered or RequestFailed.
struct RequestWork {
  SlotId slot = 0;
  /// "WU00:FS01:", as in the other actions that log.
  std::string label;
  /// Besides those that the options exclude.
  std::set<int> excluded_projects;
};

/// Answered by CoreInstalled or JobFailed.
struct InstallCore {
  UnitId unit;
  CoreRef core;
  std::string label;
};

/// Claims the unit and fetches its payload. Answered by Downloaded or JobFailed.
struct Download {
  UnitId unit;
  std::string label;
};

/// Answered by Sent or JobFailed.
struct Send {
  UnitId unit;
  Delivery delivery = Delivery::kFinished;
  std::string label;
};

/// Answered by ExpiryChecked.
struct CheckExpiry {
  UnitId unit;
};

/// Answered by CoreExited or LaunchFailed.
struct LaunchCore {
  RunId run = 0;
  coreapi::Task task = coreapi::Task::kFold;
  UnitId unit;
  SlotId slot = 0;
  CoreRef core;
  std::string label;
  /// It gets ready, then waits for ReleaseCore.
  bool hold = false;
  /// As in Run.
  int thread_percent = 0;
};

struct ReleaseCore {
  RunId run = 0;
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

struct ProbeDevices {};

struct Log {
  log::Level level = log::Level::kInfo;
  std::string text;
};

struct Exit {};

using Action = std::variant<RequestWork, InstallCore, Download, Send, CheckExpiry, LaunchCore, ReleaseCore,
                            StopCore, KillCore, RemoveUnitFiles, PruneCores, ProbeDevices, Log, Exit>;

struct Effects {
  std::vector<Change> changes;
  std::vector<Action> actions;
  /// When to send a Tick, unless another event comes first.
  std::optional<MonoTime> wake_at;
};

}  // namespace pleat::engine
