// What the server's database holds. A "key" names a file or folder in the PayloadStore.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/enum_names.h"
#include "pleat/base/error.h"
#include "pleat/contracts/protocol/messages.h"

namespace pleat::server {

/// The clocks of one lab's servers are taken to agree this well.
inline constexpr std::chrono::minutes kClockSlack{10};

/// The researcher has named something that does not exist.
class NotFound : public Error {
 public:
  using Error::Error;
};

/// What the researcher asks for does not fit the state that things are in.
class Conflict : public Error {
 public:
  using Error::Error;
};

/// The database has failed, through no fault of whoever asked.
class DatabaseFault : public Error {
 public:
  using Error::Error;
};

/// Where clients reach this server. Each is a scheme, a host and perhaps a port.
struct Addresses {
  std::string url;
  std::vector<std::string> collection_urls;
  /// When `url` was given. Clients go by the latest that they have heard of.
  WallTime since;
};

/// The database's one row about itself.
struct SiteRecord {
  std::int64_t format = 0;
  /// Grows with every change to the addresses, the cores or the projects.
  std::int64_t revision = 0;
  Addresses addresses;
  /// The fingerprint of the lab's first root.
  std::string root;
  /// The URL of the bucket that holds the payloads; empty for the folder.
  std::string store;
  /// When it was last made from a backup, and so may have forgotten units that had gone out.
  WallTime restored;
};

enum class CoreState { kReleased, kBeta, kWithdrawn };
inline constexpr EnumNames<CoreState, 3> kCoreStateNames{{"released", "beta", "withdrawn"}};

struct CoreRecord {
  /// Also its URL path, less the first slash.
  std::string key;
  int type = 0;
  std::string version;
  /// The text of core.json; empty for a foreign core.
  std::string manifest;
  std::string sha256;
  std::string signature;
  std::string certificate;
  CoreState state = CoreState::kReleased;
};

enum class ProjectState { kActive, kPaused, kRetired };
inline constexpr EnumNames<ProjectState, 3> kProjectStateNames{{"active", "paused", "retired"}};

enum class Precision { kSingle, kMixed, kDouble };
inline constexpr EnumNames<Precision, 3> kPrecisionNames{{"single", "mixed", "double"}};

/// What a client needs to be given a lab's units.
struct Requirements {
  /// Of CUDA, HIP, OpenCL and CPU; empty for any.
  std::vector<std::string> platforms;
  Precision precision = Precision::kSingle;
  std::int64_t memory_mib = 0;
  std::int64_t gpu_memory_mib = 0;
  /// What the core's manifest must list, since some run needs it.
  std::vector<std::string> features;
  /// The terms of all its runs' XML, which the core must read. Empty if it was added before format 7 and has
  /// not been surveyed since.
  std::vector<std::string> xml;
};

struct Project {
  std::int64_t id = 0;
  /// These two are what a run gets unless it is given its own.
  int clones = 1;
  int gens = 1;
  std::chrono::seconds timeout{};
  std::chrono::seconds deadline{};
  std::int64_t credit = 0;
  /// A unit that this many different hosts have failed is given up.
  int max_failures = 0;
  /// Random; the units' seeds derive from it.
  std::string salt;
  int runs = 1;
  /// The run whose units take longest.
  int largest_run = 0;
  ProjectState state = ProjectState::kActive;
  std::string title;
  std::string description;
  std::string cause;
  /// Its share of the clients, against the other projects' weights.
  int weight = 1;
  Requirements needs;
  bool beta = false;
  /// 0 for a project that is open to all.
  std::uint64_t key = 0;
  bool share_gpu = false;
  /// The generations of all its clones together.
  std::int64_t planned_units = 0;
  /// The share of an established host's results that another host checks. 0 for no checks at all.
  int spot_check_percent = 5;
};

/// How far a clone goes, and when.
struct Steering {
  int gens = 1;
  /// Within a project, the units of the highest go out first.
  int priority = 0;
  bool stopped = false;
};

/// The place in another run's trajectory where a run began.
struct Parent {
  /// 0 for a run that began from files.
  std::int64_t project = 0;
  int run = 0;
  int clone = 0;
  int gen = 0;
  /// Counted from 0 along the whole clone; -1 for the generation's end.
  std::int64_t frame = -1;
  std::string result_key;
};

struct Run {
  std::int64_t project = 0;
  int run = 0;
  std::string inputs_key;
  std::int64_t atoms = 0;
  /// In kelvin, for each clone's first velocities; 0 to keep the state's.
  double temperature = 0;
  /// Its folder's. Empty if it was added before format 5.
  std::string name;
  /// The researcher's JSON, or empty.
  std::string metadata;
  Parent parent;
  int clones = 1;
  /// What a new clone gets.
  Steering steering;
  /// The result that it began from has been invalidated, so its clones have no rows any more.
  bool withdrawn = false;
};

struct Clone {
  std::int64_t project = 0;
  int run = 0;
  int clone = 0;
  Steering steering;
};

enum class UnitState { kWaiting, kRunning, kDone, kFailed };
inline constexpr EnumNames<UnitState, 4> kUnitStateNames{{"waiting", "running", "done", "failed"}};

/// Who and what finished a unit. But for the time, the credit and the host, these are the client's claims.
struct Provenance {
  WallTime time;
  std::string donor;
  std::int64_t team = 0;
  std::int64_t credit = 0;
  std::string core;
  std::string platform;
  std::string device;
  std::string precision;
  double ns_per_day = 0;
  /// The host, which signed the result, and its Attempt's `device`.
  std::string client_id;
  std::string slot;
};

/// One generation of one clone. It exists once the generation before it is done.
struct Unit {
  std::int64_t id = 0;
  std::int64_t project = 0;
  int run = 0;
  int clone = 0;
  int gen = 0;
  UnitState state = UnitState::kWaiting;
  /// While running: the latest attempt, and when the unit may be given to another client.
  std::string holder;
  WallTime reissue_at;
  int failures = 0;
  /// The result of the generation before; empty for the first.
  std::string start_key;
  /// The furthest hand-back, if any.
  std::string resume_key;
  std::int64_t resume_step = 0;
  /// Once done.
  std::string result_key;
  Provenance made;
  /// Its clone's, so that the queue needs no other table.
  int priority = 0;
  bool stopped = false;
};

/// A clone and its latest unit.
struct CloneProgress {
  Clone clone;
  Unit latest;
};

/// With the run's inputs, all that decides the bytes of a download, so that any server can make them again.
struct Recipe {
  std::uint64_t seed = 0;
  std::string resume_key;
  /// Empty until the unit is packed, and once the attempt is closed.
  std::string signature;
  /// Names a row of Certificates.
  std::string signer;
  /// The step of the checkpoint that `resume_key` names.
  std::int64_t resume_step = 0;
  /// What the project needed when the unit went out. Format 3 did not record it.
  std::vector<std::string> platforms;
  Precision precision = Precision::kSingle;
  /// Those of the core that the client was given.
  std::vector<std::string> features;
  /// It is a spot check of the unit's result, and not the unit.
  bool is_check = false;

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
};

struct Certificates {
  std::string id;
  std::string certificate;
  std::string intermediate;
};

/// The result that a client has offered to upload.
struct Offer {
  protocol::ResultStatus status = protocol::ResultStatus::kOk;
  std::string sha256;
  std::uint64_t size = 0;
  /// Grows each time that the upload starts afresh, so that no server goes on with stale bytes.
  int round = 0;
  /// From the signed assignment: what the credit is worked out from.
  WallTime assigned;
  std::chrono::seconds timeout{};
  std::int64_t credit = 0;
};

/// One client's go at a unit.
struct Attempt {
  /// What the protocol calls the unit id.
  std::string id;
  std::int64_t unit = 0;
  /// Tells apart two assignments that answer one request.
  std::string assignment_sha256;
  std::string client_id;
  std::string user;
  std::int64_t team = 0;
  WallTime issued;
  WallTime expires;
  /// The slot's device, as device_name() spells it, and the share of it that the slot uses.
  std::string device;
  int usage_percent = 100;
  /// Of the unit's payload; empty until that is built.
  std::string sha256;
  std::uint64_t size = 0;
  Recipe recipe;
  Offer offer;
  /// It has had a verdict, so no later upload can count against the unit again.
  bool closed = false;
  /// Where it was claimed from, as net::network_of() gives it. Empty before format 6.
  std::string address;
  /// Only a revoked key vouches for its terms, so it is credited on no better ones than its project's.
  bool is_capped = false;
};

struct Holding {
  Attempt attempt;
  Unit unit;
};

/// One client's stretch of a unit that was handed back on its way.
struct Leg {
  /// Of the hand-back or the result that it ended with.
  std::string key;
  /// Of the hand-back that it began with; empty if it began at step 0.
  std::string previous_key;
  /// The last one.
  std::int64_t step = 0;
  Provenance made;
  std::int64_t unit = 0;
};

/// Bytes of an unfinished upload that lie in the bucket, for whichever server gets the next ones.
struct UploadPart {
  std::string attempt;
  int round = 0;
  std::uint64_t first = 0;
  std::uint64_t size = 0;
};

struct Failure {
  std::int64_t project = 0;
  int run = 0;
  int clone = 0;
  int gen = 0;
  WallTime time;
  std::string reason;
  /// The logs; may be empty.
  std::string evidence_key;
  /// 0 if it counts only against the host.
  std::int64_t unit = 0;
  std::string client_id;
  std::string user;
};

/// A client that has had a unit.
struct Host {
  std::string client_id;
  std::string user;
  /// The different units that it has failed since it last finished one.
  int streak = 0;
  /// It gets no work before this.
  WallTime rests_until;
  /// The units that it has given back with no work done, in all.
  std::int64_t dumps = 0;
  /// Those since it last finished one. Units that it held at the same time count as one.
  int dump_streak = 0;
  WallTime dumped_at;
  /// Of its results, since the last one that was found wrong.
  std::int64_t checks_passed = 0;
  bool banned = false;

  /// A dump is often harmless.
  static constexpr int kFreeDumps = 2;
  /// What its rests go by.
  int strikes() const { return std::max(streak, dump_streak - kFreeDumps); }
};

/// What a client last said of itself. It need not have had a unit.
struct Machine {
  std::string client_id;
  std::string name;
  std::string user;
  std::string version;
  /// A line for each: its id, a space and its description.
  std::string devices;
  std::string address;
  WallTime seen_at;
  protocol::Session session;
};

/// A host with the totals of its records.
struct HostSummary {
  Host host;
  std::int64_t results = 0;
  std::int64_t credit = 0;
  std::int64_t failures = 0;
  /// Its results that one other host has found wrong, and that wait for a third.
  std::int64_t disputed = 0;
  /// Empty if it has not been heard from since format 6.
  Machine machine;
  /// Its attempts that are open and within their deadlines.
  std::vector<Holding> held;
};

/// A result whose energies another host is to compute again. The row goes once that is settled.
struct Check {
  std::int64_t unit = 0;
  std::int64_t project = 0;
  std::string maker;
  /// The latest attempt, and when another host may be asked.
  std::string holder;
  WallTime reissue_at;
  int tries = 0;
  /// The host that has found it wrong, if one has, and the potential energy that it found.
  std::string doubter;
  double found = 0;
};

/// A result that has been invalidated. Its files stay in the store.
struct Invalidation {
  std::string key;
  std::int64_t project = 0;
  int run = 0;
  int clone = 0;
  int gen = 0;
  WallTime time;
  /// Its maker.
  std::string client_id;
};

/// What lets a researcher use the API.
struct Token {
  std::string name;
  /// The secret itself is not kept.
  std::string sha256;
  bool read_only = false;
  WallTime created;
};

/// What one device has finished of one project, under one name.
struct Contribution {
  std::string client_id;
  std::string device;
  std::int64_t project = 0;
  std::string user;
  std::int64_t team = 0;
  std::int64_t units = 0;
  std::int64_t credit = 0;
  /// In its latest unit: atoms times steps a second, scaled to full usage. 0 if unknown.
  double speed = 0;
  WallTime time;
};

/// A line of a leaderboard.
struct Standing {
  std::string name;
  std::int64_t units = 0;
  std::int64_t credit = 0;
};

struct UnitCounts {
  std::int64_t waiting = 0;
  std::int64_t running = 0;
  std::int64_t done = 0;
  std::int64_t failed = 0;
  /// These would be waiting, but that their clones are stopped.
  std::int64_t stopped = 0;
};

}  // namespace pleat::server
