// The server's only SQL. Safe from any thread, and beside other processes on the same file.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "pleat/base/files.h"
#include "pleat/protocol/messages.h"
#include "pleat/server/records.h"

namespace pleat::server {

/// A change is durable when its call, or the transaction around it, returns.
class Database {
 public:
  static void create(const fs::path& file, const Addresses& addresses);
  explicit Database(const fs::path& file);
  ~Database();

  /// Runs `work` with no other writer. If it throws, nothing that it did remains. Not to be nested.
  void transaction(const std::function<void()>& work);

  Addresses addresses();
  void set_addresses(const Addresses& addresses);

  void add_core(const CoreRecord& core);
  /// The latest published first.
  std::vector<CoreRecord> cores();

  /// Also adds the first generation of every clone.
  void add_project(const Project& project, const std::vector<Run>& runs);
  std::optional<Project> project(std::int64_t id);
  std::vector<Project> projects();
  Run run(std::int64_t project, int run);
  int run_count(std::int64_t project);

  void add_unit(const Unit& unit);
  void update_unit(const Unit& unit);
  Unit unit(std::int64_t id);
  /// The unit to issue next: one past its timeout, else the waiting one of the lowest generation.
  std::optional<Unit> next_unit(std::int64_t project, WallTime now);
  /// In order of generation.
  std::vector<Unit> done_units(std::int64_t project, int run, int clone);
  /// A unit past its timeout counts as waiting.
  UnitCounts count_units(std::int64_t project, WallTime now);
  /// Puts the failed units back, and returns how many.
  int revive_units(std::int64_t project);

  void save_attempt(const Attempt& attempt);
  void remove_attempt(const std::string& id);
  std::optional<Attempt> attempt(const std::string& id);
  /// Some of the expired attempts that may still have files.
  std::vector<std::string> unswept_attempts(WallTime now);
  void mark_swept(const std::string& id);

  void add_receipt(protocol::ResultStatus status, const protocol::Receipt& receipt);
  std::optional<protocol::Receipt> receipt(const std::string& attempt, const protocol::Results& results);

  void add_failure(std::int64_t project, const Failure& failure);
  /// The latest first.
  std::vector<Failure> failures(std::int64_t project, int limit);

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace pleat::server
