// All that the daemon knows, as plain data.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/engine/ids.h"
#include "pleat/client/engine/rules.h"
#include "pleat/client/engine/sharing.h"
#include "pleat/client/engine/stage.h"
#include "pleat/contracts/coreapi/channel.h"
#include "pleat/contracts/coreapi/launch.h"
#include "pleat/contracts/protocol/lab_news.h"

namespace pleat::engine {

using config::SlotType;

struct Now {
  MonoTime mono;
  WallTime wall;
};

/// Why something is not happening, and what a person can do about it, if anything.
struct Reason {
  std::string text;
  std::string remedy;

  bool operator==(const Reason&) const = default;
};

/// A run of failures, and when to try again.
struct Backoff {
  int failures = 0;
  MonoTime until;
  Reason reason;

  bool waiting(Now now) const { return now.mono < until; }
};

struct CoreRef {
  int type = 0;
  std::string url;
  /// In hexadecimal.
  std::string sha256;
};

struct Coordinates {
  int project = 0;
  int run = 0;
  int clone = 0;
  int gen = 0;
};

/// What the servers said about a unit. It comes from the unit's ticket.
struct UnitTerms {
  UnitId id;
  SlotType type = SlotType::kCpu;
  CoreRef core;
  /// Only the project is known before the download.
  Coordinates coordinates;
  std::string server;
  WallTime assigned;
  WallTime timeout;
  WallTime deadline;
  double base_credit = 0;
  /// The most that a quick return multiplies it by, if the server has such a limit.
  std::optional<int> max_bonus;
  /// Whether the server has Pleat's extensions, and so takes a unit back with its checkpoint.
  bool extended = false;
  /// Whether the project lets it share a GPU with other units.
  bool shareable = false;
  /// The folding time that the server expects it to take this slot.
  std::optional<Duration> estimate;
  /// Empty in a ticket of version 0.1.0.
  LabId lab;
  /// The IP address at which `server` answered the download. Empty before that, or through a proxy.
  std::string server_address;
  /// The project's own words, made printable. They may be empty.
  std::string title;
  std::string description;
  /// The time that the whole unit simulates; 0 if the server does not say.
  double simulated_ns = 0;

  ProjectId project() const { return {lab, coordinates.project}; }
};

enum class Outcome {
  kCredited,
  /// Another client finished it first.
  kDuplicate,
  kRejected,
  kExpired,
  kFailed,
  kHandedBack,
  kDumped,
  /// The server never gave it to us.
  kWithdrawn,
  /// It was a spot check of another host's result, which earns nothing and is not among the totals.
  kChecked,
};

/// Whether this machine did all that was asked, and the server has it.
inline bool is_completed(Outcome outcome) {
  return outcome == Outcome::kCredited || outcome == Outcome::kDuplicate || outcome == Outcome::kChecked;
}

/// The part of a unit that outlives the daemon.
struct UnitRecord {
  UnitTerms terms;
  /// The NN of the log's WUNN; reused once the unit is gone.
  int queue_id = 0;
  SlotId slot = 0;
  Stage stage;
  /// Crashes and host faults since it last moved its checkpoint forward.
  int errors = 0;
  /// Another maker's core does not tell of its checkpoints, so for that this is the furthest that it has
  /// been.
  std::int64_t checkpoint_step = 0;
  std::int64_t total_steps = 0;
  std::string platform;
  double ns_per_day = 0;
  /// Absent if the device reports no power.
  std::optional<double> energy_wh;
  /// Why it failed or leaves early.
  std::string failure;
  /// The best that it has kept up on its slot, scaled to full usage; 0 until that is measured.
  double best_steps_per_s = 0;
  /// How long cores have stepped it here.
  Duration run_time{};
  /// No core has been let loose on it here, so to dump it loses nothing. A `checkpoint_step` of 0 proves no
  /// such thing. This is not stored: at start-up the unit's folder tells.
  bool untouched = false;

  Phase phase() const { return static_cast<Phase>(stage.index()); }
  /// What is being sent or, before that, what the unit's departure will send.
  std::optional<Delivery> delivery() const;
  std::optional<Departure> departure() const;
  void depart(Departure departure);
  /// A departure still stands afterwards.
  void enter(Phase phase) { stage = to_stage(phase, delivery(), departure()); }
};

struct CoreInfo {
  /// A Pleat core: it has the channel, a known-answer test and hand-back. Any other core's self-test is
  /// --info.
  bool native = false;
};

/// The installation of a unit's core, its download or its upload.
struct Transfer {
  MonoTime started;
  std::uint64_t bytes_done = 0;
  std::uint64_t bytes_total = 0;
  /// When bytes last moved, if any have.
  std::optional<MonoTime> advanced;
  /// Nothing has arrived for so long that the slot looks to another lab.
  bool silent = false;
};

struct Unit : UnitRecord {
  /// Set once the core is installed and verified.
  std::optional<CoreInfo> core;
  /// What is under way for it: nothing, a transfer or a core.
  std::variant<std::monostate, Transfer, RunId> job;
  /// 0 until a core has opened it.
  std::int64_t atoms = 0;
  Backoff backoff;
  /// It failed in a way that a bad device would explain. If the device passes its test, the unit is at fault.
  std::optional<Delivery> suspected;
  /// Its core could not get ready beside a running one, for want of memory say, so it waits for its turn.
  bool needs_whole_device = false;
  /// It failed beside other units, so it folds alone until it has a checkpoint past this step.
  std::optional<std::int64_t> alone_until_step;
  std::optional<MonoTime> stranded_since;
  /// Since when it could not have finished by its deadline.
  std::optional<MonoTime> hopeless_since;
  MonoTime next_expiry_check;
  bool checking_expiry = false;
  bool expired = false;
  /// What a step took in its last core.
  std::optional<std::chrono::duration<double>> step_time;
  /// Where another maker's core last said that it was.
  std::optional<std::int64_t> reported_step;
  /// By a batch job that is ending, or on leaving its lab.
  int hand_back_tries = 0;

  bool is_transferring() const { return std::holds_alternative<Transfer>(job); }
  std::optional<RunId> run() const {
    return std::holds_alternative<RunId>(job) ? std::optional(std::get<RunId>(job)) : std::nullopt;
  }
};

struct ClosedUnit {
  UnitRecord record;
  Outcome outcome = Outcome::kCredited;
  double credit = 0;
  WallTime time;
};

/// The options that a core takes only at its start.
struct LaunchOptions {
  int cpus = 0;
  config::CorePriority priority{};
  std::optional<bool> blocking_sync;
  bool fast_path = true;

  bool operator==(const LaunchOptions&) const = default;
};

/// A slot as the configuration and the devices make it.
struct SlotSpec {
  SlotId id = 0;
  SlotType type = SlotType::kCpu;
  /// A GPU's id, or "cpu".
  std::string device;
  std::string description;
  /// Changes with the device or any of its drivers.
  std::string fingerprint;
  std::optional<Reason> unavailable;
  /// It finishes what it holds and takes no more; empty, it is not shown.
  bool retiring = false;
  bool pause_on_start = false;
  int max_units = 0;
  std::optional<int> next_unit_percentage;
  SharingSpec sharing;
  Rules rules;
  LaunchOptions launch_options;
};

enum class Intent { kFold, kFinish, kPause };

/// The part of a slot that outlives the daemon.
struct SlotRecord {
  SlotId id = 0;
  std::string device;
  Intent intent = Intent::kFold;
  /// The hash of the core that it last used, which is kept in the cache.
  std::string last_core;
  /// When a pause ends by itself.
  std::optional<WallTime> paused_until;

  bool operator==(const SlotRecord&) const = default;
};

/// How long a slot's last unit of a project would take it at full usage.
struct ProjectWork {
  Duration time{};
  MonoTime measured;
};

/// The part of a slot's dealings with one lab that outlives the daemon.
struct LabAccountRecord {
  SlotId slot = 0;
  LabId lab;
  /// How far the slot's time for this lab is behind its share; negative if it is ahead.
  double owed_s = 0;
  /// The hash of the lab's core that the slot last used, which is kept in the cache.
  std::string last_core;
};

struct LabAccount : LabAccountRecord {
  /// Present while a request for work is under way.
  std::optional<MonoTime> asked_at;
  /// The last request met no trouble, only no work.
  bool refused = false;
  /// A result arrived during the request, so a refusal may already be out of date.
  bool ask_again = false;
  /// Spaces out the requests for work.
  Backoff fetch;
  /// Units in a row that ended without a finished result.
  int misses = 0;
};

struct Slot : SlotRecord {
  std::optional<SlotSpec> spec;
  /// The units whose `slot` this is, so that tending one slot costs the same however many there are.
  std::set<UnitId> units;
  Sharing sharing;
  RuleState rule_state;
  std::map<ProjectId, ProjectWork> project_work;
  /// Projects whose units were too long, which the next request leaves out.
  std::set<ProjectId> declined_projects;
  /// Whether `intent` was stored or chosen. A device that goes and returns does not change it.
  bool has_intent = false;
  /// It has had a spec since this daemon started.
  bool appeared = false;
  /// Unlike a person's pause, this one is not stored.
  bool paused_on_start = false;
  std::map<LabId, LabAccount> accounts;
  /// The lab whose answer it waits for before it asks again.
  std::optional<LabId> awaited;
  /// The lab of each unit that has had the device since `charged_at`.
  std::vector<LabId> folding_for;
  MonoTime charged_at;
  MonoTime accounts_saved_at;
  /// Spaces out the launches after a fault of the host or device.
  Backoff fault;
  /// Whether that fault lies with the device or its driver, so that its units are better off elsewhere.
  bool quarantined = false;
  /// Another maker's core has failed so often that only a person, or a new driver, has it tried again.
  bool halted = false;
  int finished = 0;
  /// Since when it ought to have folded, and has not.
  std::optional<MonoTime> idle_since;
  /// How long its last unit took to download, and its last core to get ready.
  Duration download_time{};
  Duration load_time{};
  std::optional<coreapi::Opened> opened;
};

/// One core process.
struct CoreRun {
  /// A stretch of stepping whose speed is being measured.
  struct Pace {
    std::int64_t step = 0;
    MonoTime since;
    MonoTime counted;
    /// Leaves out the rests.
    double busy_s = 0;
  };

  coreapi::Task task = coreapi::Task::kFold;
  UnitId unit;
  SlotId slot = 0;
  /// The slot's fingerprint at the launch.
  std::string fingerprint;
  std::string core;
  coreapi::Progress progress;
  /// What a held core has opened. It becomes the slot's when the core begins to step.
  std::optional<coreapi::Opened> opened;
  MonoTime launched_at;
  MonoTime advanced_at;
  /// When it was last seen to make a step, or to change phase.
  MonoTime stepped_at;
  /// It was started ahead of its turn, and has not yet been told to step.
  bool held = false;
  /// The part of the GPU that MPS lets it use; 0 if it does not run under MPS.
  int thread_percent = 0;
  /// Where the speed is measured from: the first report while stepping.
  std::optional<std::pair<MonoTime, std::int64_t>> first_step;
  std::optional<MonoTime> stopped_at;
  bool killed = false;
  bool unkillable = false;
  bool stalled = false;
  /// The machine slept or the clock jumped during it, so a failure proves nothing.
  bool disturbed = false;
  LaunchOptions launch_options;
  /// What the core was last told.
  int usage_percent = 100;
  std::optional<Pace> pace;

  /// A core that has made its last step needs the device no more.
  bool uses_device() const {
    return task != coreapi::Task::kHandBack && progress.phase != coreapi::Phase::kFinishing;
  }
  /// For one step, and until its last step, at the speed so far.
  std::optional<std::chrono::duration<double>> step_time() const;
  std::optional<Duration> time_left() const;
};

/// A lab that is joined.
struct LabSpec {
  LabId id;
  std::string name;
  /// 0 for a backup.
  int share = 1;
  config::Leaving leaving = config::Leaving::kNo;
  /// Set when it cannot be asked for work.
  std::optional<Reason> cannot_fetch;
  /// For the status: its server without any login, and who the volunteer is there.
  std::string url;
  std::string user;
  int team = 0;
};

enum class AlertKind { kNotFolding, kQuarantined, kNewerClient };

/// What an alert is about: a slot, or else a lab.
struct AlertKey {
  AlertKind kind = AlertKind::kNotFolding;
  std::optional<SlotId> slot;
  LabId lab;

  auto operator<=>(const AlertKey&) const = default;
};

/// Trouble that a person is told of, once when it starts and once when it ends. It outlives the daemon.
struct Alert : AlertKey {
  Reason reason;
  WallTime since;
};

struct Policy {
  /// Set when no work can be asked for at all.
  std::optional<Reason> cannot_fetch;
  int max_units = 0;
  bool exit_when_done = false;
  int max_unit_errors = 5;
  Duration max_shutdown_wait = std::chrono::seconds(60);
  Duration stall_timeout = std::chrono::seconds(1800);
  config::BatchSettings batch;
  /// For messages.
  std::string data_directory;
  std::vector<LabSpec> labs = std::vector<LabSpec>(1);
  /// How long a slot may fail to fold before that is an alert; absent for never.
  std::optional<Duration> alert_after;
  /// False for a run that folds nothing, and so can neither start nor end an alert.
  bool tends_alerts = true;
};

/// What pleatd exits with. Schedulers' scripts depend on these numbers. 1 is any other failure, and 2 a bad
/// command line.
enum class ExitCode {
  kAsAsked = 0,
  kNoWork = 3,
  kNoServer = 4,
  kCannotFold = 5,
  kOutOfTime = 6,
  kUnitsKept = 7
};

/// What decides when and how a batch job ends.
struct Batch {
  MonoTime started;
  /// When something was last folding, or everything paused; and whether that is still so.
  MonoTime last_content;
  bool content = false;
  /// What the last failed dealing with a server amounts to, unless another request has begun since.
  std::optional<ExitCode> last_failure;
  /// Present while the units are handed back before a stop.
  std::optional<MonoTime> hand_back_deadline;
  /// The slots that have been told to finish for that.
  std::set<SlotId> finishing;
};

struct State {
  Policy policy;
  /// False until the devices have been probed once.
  bool configured = false;
  std::map<SlotId, Slot> slots;
  std::map<UnitId, Unit> units;
  std::map<RunId, CoreRun> runs;
  std::map<LabId, protocol::LabNews> news;
  std::map<AlertKey, Alert> alerts;
  /// The labs that are being left, and whose files the daemon has been told to remove.
  std::set<LabId> labs_left;
  /// The self-tests that passed, each as core and slot fingerprint.
  std::set<std::string> passed_tests;
  /// What a person last asked of all slots, since this daemon started.
  std::optional<Intent> intent_for_new_slots;
  std::optional<WallTime> pause_end_for_new_slots;
  Surroundings surroundings;
  /// The screen savers that say that the machine is idle.
  int screensavers = 0;
  RunId next_run = 1;
  /// Drives the jitter.
  std::uint64_t random = 0;
  Batch batch;
  bool shutting_down = false;
  ExitCode exit_code = ExitCode::kAsAsked;
  /// When the last event came, and when the engine asked to be woken.
  std::optional<Now> last_event;
  std::optional<MonoTime> wake_at;
};

}  // namespace pleat::engine
