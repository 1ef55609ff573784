// What the server's database holds. A "key" names a file or folder in the PayloadStore.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/enum_names.h"

namespace pleat::server {

/// Where clients reach this server. Each is a scheme, a host and perhaps a port.
struct Addresses {
  std::string url;
  std::vector<std::string> collection_urls;
};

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
};

struct Project {
  std::int64_t id = 0;
  int clones = 1;
  int gens = 1;
  std::chrono::seconds timeout{};
  std::chrono::seconds deadline{};
  std::int64_t credit = 0;
  /// A unit that has failed this often is given up.
  int max_failures = 0;
  /// Random; the units' seeds derive from it.
  std::string salt;
};

struct Run {
  std::int64_t project = 0;
  int run = 0;
  std::string inputs_key;
  std::int64_t atoms = 0;
  /// In kelvin, for each clone's first velocities; 0 to keep the state's.
  double temperature = 0;
};

enum class UnitState { kWaiting, kRunning, kDone, kFailed };
inline constexpr EnumNames<UnitState, 4> kUnitStateNames{{"waiting", "running", "done", "failed"}};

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
  /// Of the unit's payload; empty until that is built.
  std::string sha256;
  std::uint64_t size = 0;
  /// The result that the client has offered to upload.
  std::string upload_sha256;
  std::uint64_t upload_size = 0;
  /// It has had a verdict, so no later upload can count against the unit again.
  bool closed = false;
};

struct Failure {
  int run = 0;
  int clone = 0;
  int gen = 0;
  WallTime time;
  std::string reason;
  /// The logs; may be empty.
  std::string evidence_key;
};

struct UnitCounts {
  std::int64_t waiting = 0;
  std::int64_t running = 0;
  std::int64_t done = 0;
  std::int64_t failed = 0;
};

}  // namespace pleat::server
