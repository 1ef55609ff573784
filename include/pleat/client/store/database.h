// The daemon's SQLite database. It holds nothing that a unit needs in order to be returned: that is in its
// ticket. The slots' records, which hold the pauses, are also kept in a file beside it.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/engine/status.h"

namespace SQLite {
class Database;
}

namespace pleat::store {

class Database {
 public:
  /// Sets a damaged file aside, with a warning, and starts an empty one. Throws if it is from a newer Pleat.
  explicit Database(std::filesystem::path path);
  ~Database();

  /// Of the units' terms, only the ids are stored here.
  const engine::Restored& restored() const { return restored_; }
  bool is_closed(const engine::UnitId& unit) const;
  std::uint64_t closed_count() const;
  /// By lab. The units of earlier versions are under no lab.
  const std::map<engine::LabId, engine::Totals>& totals() const { return totals_; }
  /// The newest first.
  std::vector<engine::ClosedUnit> history(std::size_t limit) const;

  /// Stores the changes in one transaction. If it cannot, as on a full disk, it warns and keeps them for next
  /// time.
  void commit(const std::vector<engine::Change>& changes);

 private:
  void open();
  void restore_slots();
  void copy_slots(const std::vector<engine::Change>& changes);

  std::filesystem::path path_;
  std::unique_ptr<SQLite::Database> db_;
  engine::Restored restored_;
  std::map<engine::LabId, engine::Totals> totals_;
  std::vector<engine::Change> pending_;
  std::vector<engine::SlotRecord> slots_;
  bool copy_is_behind_ = false;
};

}  // namespace pleat::store
