#include "pleat/client/store/database.h"

#include <algorithm>

#include <SQLiteCpp/SQLiteCpp.h>
#include <sqlite3.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/overloaded.h"
#include "pleat/client/engine/names.h"

#include "slot_copy.h"

namespace pleat::store {
namespace {

using namespace engine;

constexpr int kFormat = 5;
/// Format 2, which was the first to be released.
constexpr const char* kTables = R"(
  CREATE TABLE units (
    id TEXT PRIMARY KEY, queue_id INTEGER NOT NULL, slot INTEGER NOT NULL, phase TEXT NOT NULL,
    delivery TEXT NOT NULL, errors INTEGER NOT NULL, checkpoint_step INTEGER NOT NULL, total_steps INTEGER NOT NULL,
    platform TEXT NOT NULL, ns_per_day REAL NOT NULL, failure TEXT NOT NULL, energy_wh REAL,
    best_steps_per_s REAL NOT NULL);
  CREATE TABLE slots (
    id INTEGER PRIMARY KEY, device TEXT NOT NULL, intent TEXT NOT NULL, last_core TEXT NOT NULL, paused_until_ms INTEGER);
  CREATE TABLE passed_tests (key TEXT PRIMARY KEY);
  CREATE TABLE history (
    id TEXT PRIMARY KEY, assigned TEXT NOT NULL, closed TEXT NOT NULL, outcome TEXT NOT NULL, credit REAL NOT NULL,
    project INTEGER NOT NULL, run INTEGER NOT NULL, clone INTEGER NOT NULL, gen INTEGER NOT NULL,
    slot INTEGER NOT NULL, platform TEXT NOT NULL, ns_per_day REAL NOT NULL, failure TEXT NOT NULL, energy_wh REAL,
    total_steps INTEGER NOT NULL, server TEXT NOT NULL);
)";
constexpr const char* kToFormat3 = "ALTER TABLE history ADD COLUMN core_type INTEGER NOT NULL DEFAULT 0";
constexpr const char* kToFormat4 = R"(
  ALTER TABLE units ADD COLUMN departure TEXT NOT NULL DEFAULT '';
  UPDATE units SET departure = 'dump' WHERE delivery = 'dumped';
  UPDATE units SET departure = 'hand-back' WHERE delivery = 'handed-back';
  UPDATE units SET departure = 'not-needed'
    WHERE departure <> '' AND failure = 'fetched ahead, and not needed after all';
  ALTER TABLE units ADD COLUMN run_time_ms INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE history ADD COLUMN checkpoint_step INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE history ADD COLUMN run_time_ms INTEGER NOT NULL DEFAULT 0;
)";
constexpr const char* kToFormat5 = R"(
  CREATE TABLE lab_accounts (
    slot INTEGER NOT NULL, lab TEXT NOT NULL, owed_s REAL NOT NULL, last_core TEXT NOT NULL, PRIMARY KEY (slot, lab));
  CREATE TABLE alerts (
    key TEXT PRIMARY KEY, kind TEXT NOT NULL, slot INTEGER, lab TEXT NOT NULL, reason TEXT NOT NULL, remedy TEXT NOT NULL,
    since_ms INTEGER NOT NULL);
  ALTER TABLE history ADD COLUMN lab TEXT NOT NULL DEFAULT '';
  ALTER TABLE history ADD COLUMN title TEXT NOT NULL DEFAULT '';
  ALTER TABLE history ADD COLUMN simulated_ns REAL NOT NULL DEFAULT 0;
)";
constexpr const char* kDamagedSuffix = ".damaged";
constexpr const char* kSlotsSuffix = ".slots";

class NewerFormat : public Error {
 public:
  using Error::Error;
};

template <typename Value>
void bind_value(SQLite::Statement& statement, int index, const Value& value) {
  statement.bind(index, value);
}

template <typename Value>
void bind_value(SQLite::Statement& statement, int index, const std::optional<Value>& value) {
  value ? statement.bind(index, *value) : statement.bind(index);
}

template <typename... Values>
void execute(SQLite::Database& db, const char* sql, const Values&... values) {
  SQLite::Statement statement(db, sql);
  int index = 0;
  (bind_value(statement, ++index, values), ...);
  statement.exec();
}

std::optional<double> real_or_nothing(const SQLite::Column& column) {
  return column.isNull() ? std::nullopt : std::optional(column.getDouble());
}

void write(SQLite::Database& db, const UnitRecord& unit) {
  execute(db, "REPLACE INTO units VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", unit.terms.id,
          unit.queue_id, unit.slot, std::string(kPhaseNames.of(unit.phase())),
          std::string(unit.delivery() ? kDeliveryNames.of(*unit.delivery()) : ""), unit.errors,
          unit.checkpoint_step, unit.total_steps, unit.platform, unit.ns_per_day, unit.failure,
          unit.energy_wh, unit.best_steps_per_s,
          std::string(unit.departure() ? kDepartureNames.of(*unit.departure()) : ""), unit.run_time.count());
}

void write(SQLite::Database& db, const ClosedUnit& closed) {
  const UnitRecord& unit = closed.record;
  const Coordinates& at = unit.terms.coordinates;
  execute(db, "DELETE FROM units WHERE id = ?", unit.terms.id);
  if (closed.outcome != Outcome::kWithdrawn) {
    execute(db,
            "REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            unit.terms.id, format_iso(unit.terms.assigned), format_iso(closed.time),
            std::string(kOutcomeNames.of(closed.outcome)), closed.credit, at.project, at.run, at.clone,
            at.gen, unit.slot, unit.platform, unit.ns_per_day, unit.failure, unit.energy_wh, unit.total_steps,
            unit.terms.server, unit.terms.core.type, unit.checkpoint_step, unit.run_time.count(),
            unit.terms.lab, unit.terms.title, unit.terms.simulated_ns);
  }
}

void write(SQLite::Database& db, const SlotRecord& slot) {
  execute(db, "REPLACE INTO slots VALUES (?, ?, ?, ?, ?)", slot.id, slot.device,
          std::string(kIntentNames.of(slot.intent)), slot.last_core,
          slot.paused_until ? std::optional(slot.paused_until->time_since_epoch().count()) : std::nullopt);
}

void write(SQLite::Database& db, const TestResult& test) {
  execute(db, test.passed ? "REPLACE INTO passed_tests VALUES (?)" : "DELETE FROM passed_tests WHERE key = ?",
          test.key);
}

void write(SQLite::Database& db, const LabAccountRecord& account) {
  execute(db, "REPLACE INTO lab_accounts VALUES (?, ?, ?, ?)", account.slot, account.lab, account.owed_s,
          account.last_core);
}

void write(SQLite::Database& db, const AccountsClosed& closed) {
  execute(db, "DELETE FROM lab_accounts WHERE lab = ?", closed.lab);
}

std::string key_of(const AlertKey& alert) {
  return fmt::format("{} {}", kAlertKindNames.of(alert.kind),
                     alert.slot ? std::to_string(*alert.slot) : alert.lab);
}

void write(SQLite::Database& db, const AlertChange& change) {
  const Alert& alert = change.alert;
  if (change.ended) {
    execute(db, "DELETE FROM alerts WHERE key = ?", key_of(alert));
  } else {
    execute(db, "REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?)", key_of(alert),
            std::string(kAlertKindNames.of(alert.kind)), alert.slot, alert.lab, alert.reason.text,
            alert.reason.remedy, alert.since.time_since_epoch().count());
  }
}

/// A later change with the same key makes an earlier one needless.
std::string key_of(const Change& change) {
  return std::visit(Overloaded{[](const UnitRecord& unit) { return "unit " + unit.terms.id; },
                               [](const ClosedUnit& closed) { return "unit " + closed.record.terms.id; },
                               [](const SlotRecord& slot) { return fmt::format("slot {}", slot.id); },
                               [](const TestResult& test) { return "test " + test.key; },
                               [](const LabAccountRecord& account) {
                                 return fmt::format("account {} {}", account.slot, account.lab);
                               },
                               [](const AccountsClosed& closed) { return "lab " + closed.lab; },
                               [](const AlertChange& changed) { return "alert " + key_of(changed.alert); }},
                    change);
}

Restored read_everything(const SQLite::Database& db) {
  Restored restored;
  for (SQLite::Statement row(db, "SELECT * FROM units"); row.executeStep();) {
    const auto column = [&](const char* name) { return row.getColumn(name); };
    restored.units.push_back({.terms = {.id = column("id").getString()},
                              .queue_id = column("queue_id").getInt(),
                              .slot = column("slot").getInt(),
                              .stage = to_stage(kPhaseNames.parse(column("phase").getString()),
                                                kDeliveryNames.find(column("delivery").getString()),
                                                kDepartureNames.find(column("departure").getString())),
                              .errors = column("errors").getInt(),
                              .checkpoint_step = column("checkpoint_step").getInt64(),
                              .total_steps = column("total_steps").getInt64(),
                              .platform = column("platform").getString(),
                              .ns_per_day = column("ns_per_day").getDouble(),
                              .energy_wh = real_or_nothing(column("energy_wh")),
                              .failure = column("failure").getString(),
                              .best_steps_per_s = column("best_steps_per_s").getDouble(),
                              .run_time = Duration(column("run_time_ms").getInt64())});
  }
  for (SQLite::Statement row(db, "SELECT id, device, intent, last_core, paused_until_ms FROM slots");
       row.executeStep();) {
    restored.slots.push_back({row.getColumn(0).getInt(), row.getColumn(1).getString(),
                              kIntentNames.parse(row.getColumn(2).getString()), row.getColumn(3).getString(),
                              row.isColumnNull(4)
                                  ? std::nullopt
                                  : std::optional(WallTime(Duration(row.getColumn(4).getInt64())))});
  }
  for (SQLite::Statement row(db, "SELECT key FROM passed_tests"); row.executeStep();) {
    restored.passed_tests.insert(row.getColumn(0).getString());
  }
  for (SQLite::Statement row(db, "SELECT slot, lab, owed_s, last_core FROM lab_accounts");
       row.executeStep();) {
    restored.accounts.push_back({row.getColumn(0).getInt(), row.getColumn(1).getString(),
                                 row.getColumn(2).getDouble(), row.getColumn(3).getString()});
  }
  for (SQLite::Statement row(db, "SELECT kind, slot, lab, reason, remedy, since_ms FROM alerts");
       row.executeStep();) {
    restored.alerts.push_back({{kAlertKindNames.parse(row.getColumn(0).getString()),
                                row.isColumnNull(1) ? std::nullopt : std::optional(row.getColumn(1).getInt()),
                                row.getColumn(2).getString()},
                               {row.getColumn(3).getString(), row.getColumn(4).getString()},
                               WallTime(Duration(row.getColumn(5).getInt64()))});
  }
  return restored;
}

std::map<LabId, Totals> read_totals(const SQLite::Database& db) {
  std::map<LabId, Totals> totals;
  for (SQLite::Statement row(db,
                             "SELECT lab, total(credit), count(*), total(simulated_ns) FROM history WHERE "
                             "outcome = 'credited' GROUP BY lab");
       row.executeStep();) {
    totals[row.getColumn(0).getString()] = {row.getColumn(1).getDouble(), row.getColumn(2).getInt64(),
                                            row.getColumn(3).getDouble()};
  }
  return totals;
}

ClosedUnit read_closed(const SQLite::Statement& row) {
  const auto column = [&](const char* name) { return row.getColumn(name); };
  const auto time = [&](const char* name) {
    return parse_iso(column(name).getString()).value_or(WallTime{});
  };
  return {.record = {.terms = {.id = column("id").getString(),
                               .core = {.type = column("core_type").getInt()},
                               .coordinates = {column("project").getInt(), column("run").getInt(),
                                               column("clone").getInt(), column("gen").getInt()},
                               .server = column("server").getString(),
                               .assigned = time("assigned"),
                               .lab = column("lab").getString(),
                               .title = column("title").getString(),
                               .simulated_ns = column("simulated_ns").getDouble()},
                     .slot = column("slot").getInt(),
                     .checkpoint_step = column("checkpoint_step").getInt64(),
                     .total_steps = column("total_steps").getInt64(),
                     .platform = column("platform").getString(),
                     .ns_per_day = column("ns_per_day").getDouble(),
                     .energy_wh = real_or_nothing(column("energy_wh")),
                     .failure = column("failure").getString(),
                     .run_time = Duration(column("run_time_ms").getInt64())},
          .outcome = kOutcomeNames.parse(column("outcome").getString()),
          .credit = column("credit").getDouble(),
          .time = time("closed")};
}

/// Whether the machine is at fault, rather than the file's contents.
bool is_host_trouble(const std::exception& error) {
  const auto* sqlite = dynamic_cast<const SQLite::Exception*>(&error);
  const int code = sqlite != nullptr ? sqlite->getErrorCode() : SQLITE_CORRUPT;
  return code == SQLITE_CANTOPEN || code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_PERM ||
         code == SQLITE_BUSY || code == SQLITE_NOMEM;
}

}  // namespace

Database::Database(fs::path path) : path_(std::move(path)) {
  try {
    open();
  } catch (const NewerFormat&) {
    throw;
  } catch (const std::exception& error) {
    if (is_host_trouble(error)) {
      throw Error("cannot use {}: {}. Check the folder's permissions and free space", path_.string(),
                  error.what());
    }
    db_.reset();
    const fs::path aside = fs::path(path_) += kDamagedSuffix;
    rename_durably(path_, aside);
    remove_tree(fs::path(path_) += "-journal");
    log::warning(
        "The database is damaged ({}). It is now {}; the units are recovered from their folders, and only "
        "the history is lost. Check the disk",
        error.what(), aside.string());
    open();
  }
  restore_slots();
}

Database::~Database() = default;

void Database::open() {
  db_ =
      std::make_unique<SQLite::Database>(path_.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, 5000);
  db_->exec("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA cache_size = -256");
  if (const std::string check = db_->execAndGet("PRAGMA integrity_check(1)").getString(); check != "ok") {
    throw Error("{}", check);
  }
  const int format = db_->execAndGet("PRAGMA user_version").getInt();
  if (format > kFormat) {
    throw NewerFormat("{} was written by a newer Pleat (format {}, and this one reads {}). Upgrade Pleat",
                      path_.string(), format, kFormat);
  }
  if (format != kFormat) {
    SQLite::Transaction transaction(*db_);
    if (format < 2) {
      db_->exec(kTables);
    }
    if (format < 3) {
      db_->exec(kToFormat3);
    }
    if (format < 4) {
      db_->exec(kToFormat4);
    }
    db_->exec(kToFormat5);
    db_->exec(fmt::format("PRAGMA user_version = {}", kFormat));
    transaction.commit();
  }
  restored_ = read_everything(*db_);
  totals_ = read_totals(*db_);
}

/// Either may have missed the last change, and a slot that is paused by mistake at least says so.
void Database::restore_slots() {
  const std::optional<std::vector<SlotRecord>> copied = read_slot_copy(fs::path(path_) += kSlotsSuffix);
  std::vector<SlotRecord>& slots = restored_.slots;
  restored_.pauses_lost = slots.empty() && !copied && fs::exists(fs::path(path_) += kDamagedSuffix);
  std::vector<Change> missed;
  for (const SlotRecord& copy : copied.value_or(std::vector<SlotRecord>())) {
    const auto stored = std::ranges::find(slots, copy.id, &SlotRecord::id);
    if (stored == slots.end()) {
      missed.emplace_back(slots.emplace_back(copy));
    } else if (copy.intent == Intent::kPause && stored->intent != Intent::kPause) {
      missed.emplace_back(*stored = copy);
    }
  }
  slots_ = slots;
  copy_is_behind_ = !slots.empty();
  commit(missed);
}

void Database::copy_slots(const std::vector<Change>& changes) {
  for (const Change& change : changes) {
    const auto* slot = std::get_if<SlotRecord>(&change);
    if (slot != nullptr && std::ranges::count(slots_, *slot) == 0) {
      std::erase_if(slots_, [&](const SlotRecord& older) { return older.id == slot->id; });
      slots_.push_back(*slot);
      copy_is_behind_ = true;
    }
  }
  try {
    if (copy_is_behind_) {
      write_slot_copy(fs::path(path_) += kSlotsSuffix, slots_);
      copy_is_behind_ = false;
    }
  } catch (const SystemError& error) {
    // What stops this stops the database too, which says so.
    log::debug("{}", error.what());
  }
}

bool Database::is_closed(const UnitId& unit) const {
  SQLite::Statement row(*db_, "SELECT 1 FROM history WHERE id = ?");
  row.bind(1, unit);
  return row.executeStep();
}

std::uint64_t Database::closed_count() const {
  return db_->execAndGet("SELECT COALESCE(MAX(rowid), 0) FROM history").getInt64();
}

std::vector<ClosedUnit> Database::history(std::size_t limit) const {
  std::vector<ClosedUnit> units;
  try {
    SQLite::Statement row(*db_, "SELECT * FROM history ORDER BY rowid DESC LIMIT ?");
    row.bind(1, static_cast<std::int64_t>(std::min<std::size_t>(limit, INT64_MAX)));
    while (row.executeStep()) {
      units.push_back(read_closed(row));
    }
  } catch (const SQLite::Exception& error) {
    log::warning("Cannot read the history in {}: {}. No work is at risk; check the disk", path_.string(),
                 error.what());
  }
  return units;
}

void Database::commit(const std::vector<Change>& changes) {
  copy_slots(changes);
  const bool was_behind = !pending_.empty();
  for (const Change& change : changes) {
    std::erase_if(pending_, [key = key_of(change)](const Change& older) { return key_of(older) == key; });
    pending_.push_back(change);
    if (const auto* closed = std::get_if<ClosedUnit>(&change);
        closed != nullptr && closed->outcome == Outcome::kCredited) {
      totals_[closed->record.terms.lab] += {closed->credit, 1, closed->record.terms.simulated_ns};
    }
  }
  if (pending_.empty()) {
    return;
  }
  try {
    SQLite::Transaction transaction(*db_);
    for (const Change& change : pending_) {
      std::visit([this](const auto& value) { write(*db_, value); }, change);
    }
    transaction.commit();
    pending_.clear();
  } catch (const SQLite::Exception& error) {
    if (!was_behind) {
      log::warning("Cannot write {}: {}. No work is at risk; check the disk and its free space",
                   path_.string(), error.what());
    }
  }
}

}  // namespace pleat::store
