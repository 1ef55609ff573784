#include "pleat/server/database.h"

#include <mutex>

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr int kFormat = 1;
constexpr int kBusyTimeoutMs = 20'000;

// Times are milliseconds since 1970; digests are raw bytes.
constexpr const char* kSchema = R"(
CREATE TABLE addresses (url TEXT NOT NULL, collection_urls TEXT NOT NULL);
CREATE TABLE cores (
  published INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, type INTEGER NOT NULL,
  version TEXT NOT NULL, manifest TEXT NOT NULL, sha256 BLOB NOT NULL, signature BLOB NOT NULL,
  certificate TEXT NOT NULL);
CREATE TABLE projects (
  id INTEGER PRIMARY KEY, clones INTEGER NOT NULL, gens INTEGER NOT NULL, timeout_s INTEGER NOT NULL,
  deadline_s INTEGER NOT NULL, credit INTEGER NOT NULL, max_failures INTEGER NOT NULL, salt BLOB NOT NULL);
CREATE TABLE runs (
  project INTEGER NOT NULL, run INTEGER NOT NULL, inputs_key TEXT NOT NULL, atoms INTEGER NOT NULL,
  temperature REAL NOT NULL, PRIMARY KEY (project, run));
CREATE TABLE units (
  id INTEGER PRIMARY KEY, project INTEGER NOT NULL, run INTEGER NOT NULL, clone INTEGER NOT NULL,
  gen INTEGER NOT NULL, state TEXT NOT NULL DEFAULT 'waiting', holder TEXT NOT NULL DEFAULT '',
  reissue_at INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0, start_key TEXT NOT NULL,
  resume_key TEXT NOT NULL DEFAULT '', resume_step INTEGER NOT NULL DEFAULT 0,
  result_key TEXT NOT NULL DEFAULT '', UNIQUE (project, run, clone, gen));
CREATE INDEX units_queue ON units (project, state, reissue_at, gen);
CREATE TABLE attempts (
  id TEXT PRIMARY KEY, unit INTEGER NOT NULL, assignment_sha256 BLOB NOT NULL, client_id BLOB NOT NULL,
  user TEXT NOT NULL, team INTEGER NOT NULL, issued INTEGER NOT NULL, expires INTEGER NOT NULL,
  sha256 BLOB NOT NULL, size INTEGER NOT NULL, upload_sha256 BLOB NOT NULL, upload_size INTEGER NOT NULL,
  closed INTEGER NOT NULL, swept INTEGER NOT NULL DEFAULT 0);
CREATE INDEX attempts_unswept ON attempts (expires) WHERE swept = 0;
CREATE TABLE receipts (
  attempt TEXT NOT NULL, status TEXT NOT NULL, sha256 BLOB NOT NULL, time INTEGER NOT NULL,
  verdict TEXT NOT NULL, credit INTEGER NOT NULL, reason TEXT NOT NULL, PRIMARY KEY (attempt, status, sha256));
CREATE TABLE failures (
  project INTEGER NOT NULL, run INTEGER NOT NULL, clone INTEGER NOT NULL, gen INTEGER NOT NULL,
  time INTEGER NOT NULL, reason TEXT NOT NULL, evidence_key TEXT NOT NULL);
CREATE INDEX failures_latest ON failures (project, time);
)";

struct Blob {
  const std::string& bytes;
};

/// One statement, which holds the connection for as long as it lives. Values are bound, and columns read, in
/// order.
class Query {
 public:
  Query(SQLite::Database& database, std::recursive_mutex& mutex, const std::string& sql)
      : lock_(mutex), statement_(database, sql) {}

  Query& operator<<(std::int64_t value) {
    statement_.bind(++bound_, value);
    return *this;
  }
  Query& operator<<(int value) { return *this << std::int64_t{value}; }
  Query& operator<<(std::uint64_t value) { return *this << static_cast<std::int64_t>(value); }
  Query& operator<<(double value) {
    statement_.bind(++bound_, value);
    return *this;
  }
  Query& operator<<(std::string_view value) {
    statement_.bind(++bound_, std::string(value));
    return *this;
  }
  Query& operator<<(WallTime value) { return *this << value.time_since_epoch().count(); }
  Query& operator<<(std::chrono::seconds value) { return *this << value.count(); }
  Query& operator<<(Blob value) {
    statement_.bind(++bound_, static_cast<const void*>(value.bytes.data()),
                    static_cast<int>(value.bytes.size()));
    return *this;
  }

  int run() { return statement_.exec(); }
  bool next_row() {
    column_ = 0;
    return statement_.executeStep();
  }

  std::int64_t integer() { return statement_.getColumn(column_++).getInt64(); }
  int small() { return static_cast<int>(integer()); }
  std::uint64_t size() { return static_cast<std::uint64_t>(integer()); }
  double real() { return statement_.getColumn(column_++).getDouble(); }
  std::string text() { return statement_.getColumn(column_++).getString(); }
  WallTime time() { return WallTime(Duration(integer())); }
  std::chrono::seconds seconds() { return std::chrono::seconds(integer()); }

  template <typename Row>
  std::optional<Row> first(Row (*read)(Query&)) {
    return next_row() ? std::optional(read(*this)) : std::nullopt;
  }

  template <typename Row>
  Row only(Row (*read)(Query&)) {
    if (!next_row()) {
      throw Error("the database is damaged: nothing answers {}", statement_.getExpandedSQL());
    }
    return read(*this);
  }

  template <typename Row>
  std::vector<Row> all(Row (*read)(Query&)) {
    std::vector<Row> rows;
    while (next_row()) {
      rows.push_back(read(*this));
    }
    return rows;
  }

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  SQLite::Statement statement_;
  int bound_ = 0;
  int column_ = 0;
};

// Each of these reads a whole row of its table. A braced list is evaluated from left to right.

std::int64_t read_integer(Query& q) {
  return q.integer();
}

Project read_project(Query& q) {
  return {q.integer(), q.small(), q.small(), q.seconds(), q.seconds(), q.integer(), q.small(), q.text()};
}

Unit read_unit(Query& q) {
  return {q.integer(), q.integer(), q.small(), q.small(), q.small(), kUnitStateNames.parse(q.text()),
          q.text(),    q.time(),    q.small(), q.text(),  q.text(),  q.integer(),
          q.text()};
}

Attempt read_attempt(Query& q) {
  return {q.text(), q.integer(), q.text(), q.text(), q.text(), q.integer(),     q.time(),
          q.time(), q.text(),    q.size(), q.text(), q.size(), q.integer() != 0};
}

}  // namespace

struct Database::Connection {
  Connection(const fs::path& file, int flags) : database(file.string(), flags, kBusyTimeoutMs) {
    database.exec("PRAGMA synchronous = FULL");
  }

  Query query(const std::string& sql) { return {database, mutex, sql}; }

  SQLite::Database database;
  std::recursive_mutex mutex;
};

void Database::create(const fs::path& file, const Addresses& addresses) {
  const fs::path draft = file.string() + ".tmp";
  remove_tree(draft);
  {
    // SQLite gives its other files the mode of this one.
    const OutputFile private_file(draft, 0600);
  }
  {
    Connection connection(draft, SQLite::OPEN_READWRITE);
    connection.database.exec(fmt::format("BEGIN; {} PRAGMA user_version = {}; COMMIT", kSchema, kFormat));
    (connection.query("INSERT INTO addresses VALUES (?, ?)")
     << addresses.url << join(addresses.collection_urls, " "))
        .run();
    connection.database.exec("PRAGMA journal_mode = WAL");
  }
  rename_durably(draft, file);
}

Database::Database(const fs::path& file) {
  std::int64_t format = 0;
  try {
    connection_ = std::make_unique<Connection>(file, SQLite::OPEN_READWRITE);
    format = connection_->query("PRAGMA user_version").only(read_integer);
  } catch (const SQLite::Exception& error) {
    throw Error("cannot open the database {}: {}", file.string(), error.what());
  }
  if (format != kFormat) {
    throw Error("{} has format {}, which this version of Pleat cannot read; {}", file.string(), format,
                format > kFormat ? "upgrade Pleat" : "restore it from a backup");
  }
}

Database::~Database() = default;

void Database::transaction(const std::function<void()>& work) {
  const std::lock_guard lock(connection_->mutex);
  connection_->database.exec("BEGIN IMMEDIATE");
  try {
    work();
    connection_->database.exec("COMMIT");
  } catch (...) {
    // After some faults, such as a full disk, SQLite has already rolled back.
    connection_->database.tryExec("ROLLBACK");
    throw;
  }
}

Addresses Database::addresses() {
  return connection_->query("SELECT * FROM addresses").only<Addresses>([](Query& q) {
    return Addresses{q.text(), split(q.text())};
  });
}

void Database::set_addresses(const Addresses& addresses) {
  Query query = connection_->query("UPDATE addresses SET url = ?, collection_urls = ?");
  (query << addresses.url << join(addresses.collection_urls, " ")).run();
}

void Database::add_core(const CoreRecord& core) {
  Query query = connection_->query("REPLACE INTO cores VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)");
  query << core.key << core.type << core.version << core.manifest << Blob{core.sha256} << Blob{core.signature}
        << core.certificate;
  query.run();
}

std::vector<CoreRecord> Database::cores() {
  Query query = connection_->query(
      "SELECT key, type, version, manifest, sha256, signature, certificate FROM cores ORDER BY published "
      "DESC");
  return query.all<CoreRecord>([](Query& q) {
    return CoreRecord{q.text(), q.small(), q.text(), q.text(), q.text(), q.text(), q.text()};
  });
}

void Database::add_project(const Project& project, const std::vector<Run>& runs) {
  Query query = connection_->query("INSERT INTO projects VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  query << project.id << project.clones << project.gens << project.timeout << project.deadline
        << project.credit << project.max_failures << Blob{project.salt};
  query.run();
  for (const Run& run : runs) {
    Query insert = connection_->query("INSERT INTO runs VALUES (?, ?, ?, ?, ?)");
    (insert << run.project << run.run << run.inputs_key << run.atoms << run.temperature).run();
  }
  Query units = connection_->query(
      "WITH RECURSIVE clones (clone) AS (SELECT 0 UNION ALL SELECT clone + 1 FROM clones WHERE clone + 1 < "
      "?) "
      "INSERT INTO units (project, run, clone, gen, start_key) "
      "SELECT project, run, clone, 0, '' FROM clones, runs WHERE project = ? ORDER BY clone, run");
  (units << project.clones << project.id).run();
}

std::optional<Project> Database::project(std::int64_t id) {
  return (connection_->query("SELECT * FROM projects WHERE id = ?") << id).first(read_project);
}

std::vector<Project> Database::projects() {
  return connection_->query("SELECT * FROM projects ORDER BY id").all(read_project);
}

Run Database::run(std::int64_t project, int run) {
  Query query = connection_->query("SELECT * FROM runs WHERE project = ? AND run = ?");
  return (query << project << run).only<Run>([](Query& q) {
    return Run{q.integer(), q.small(), q.text(), q.integer(), q.real()};
  });
}

int Database::run_count(std::int64_t project) {
  Query query = connection_->query("SELECT count(*) FROM runs WHERE project = ?");
  return static_cast<int>((query << project).only(read_integer));
}

void Database::add_unit(const Unit& unit) {
  Query query =
      connection_->query("INSERT INTO units (project, run, clone, gen, start_key) VALUES (?, ?, ?, ?, ?)");
  (query << unit.project << unit.run << unit.clone << unit.gen << unit.start_key).run();
}

void Database::update_unit(const Unit& unit) {
  Query query = connection_->query(
      "UPDATE units SET state = ?, holder = ?, reissue_at = ?, failures = ?, resume_key = ?, resume_step = "
      "?, "
      "result_key = ? WHERE id = ?");
  // Units at rest share one time, so that the index orders them by generation.
  const bool running = unit.state == UnitState::kRunning;
  query << kUnitStateNames.of(unit.state) << (running ? unit.holder : "")
        << (running ? unit.reissue_at : WallTime()) << unit.failures << unit.resume_key << unit.resume_step
        << unit.result_key << unit.id;
  query.run();
}

Unit Database::unit(std::int64_t id) {
  return (connection_->query("SELECT * FROM units WHERE id = ?") << id).only(read_unit);
}

std::optional<Unit> Database::next_unit(std::int64_t project, WallTime now) {
  for (const UnitState state : {UnitState::kRunning, UnitState::kWaiting}) {
    Query query = connection_->query(
        "SELECT * FROM units WHERE project = ? AND state = ? AND reissue_at <= ? ORDER BY reissue_at, gen "
        "LIMIT 1");
    if (std::optional<Unit> unit = (query << project << kUnitStateNames.of(state) << now).first(read_unit)) {
      return unit;
    }
  }
  return std::nullopt;
}

std::vector<Unit> Database::done_units(std::int64_t project, int run, int clone) {
  Query query = connection_->query(
      "SELECT * FROM units WHERE project = ? AND run = ? AND clone = ? AND +state = 'done' ORDER BY gen");
  return (query << project << run << clone).all(read_unit);
}

UnitCounts Database::count_units(std::int64_t project, WallTime now) {
  Query query = connection_->query(
      "SELECT total(state = 'waiting' OR state = 'running' AND reissue_at <= ?1), "
      "total(state = 'running' AND reissue_at > ?1), total(state = 'done'), total(state = 'failed') "
      "FROM units WHERE project = ?2");
  return (query << now << project).only<UnitCounts>([](Query& q) {
    return UnitCounts{q.integer(), q.integer(), q.integer(), q.integer()};
  });
}

int Database::revive_units(std::int64_t project) {
  Query query = connection_->query(
      "UPDATE units SET state = 'waiting', failures = 0 WHERE project = ? AND state = 'failed'");
  return (query << project).run();
}

void Database::save_attempt(const Attempt& attempt) {
  Query query = connection_->query("REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)");
  query << attempt.id << attempt.unit << Blob{attempt.assignment_sha256} << Blob{attempt.client_id}
        << attempt.user << attempt.team << attempt.issued << attempt.expires << Blob{attempt.sha256}
        << attempt.size << Blob{attempt.upload_sha256} << attempt.upload_size << int{attempt.closed};
  query.run();
}

void Database::remove_attempt(const std::string& id) {
  (connection_->query("DELETE FROM attempts WHERE id = ?") << id).run();
}

std::optional<Attempt> Database::attempt(const std::string& id) {
  return (connection_->query("SELECT * FROM attempts WHERE id = ?") << id).first(read_attempt);
}

std::vector<std::string> Database::unswept_attempts(WallTime now) {
  Query query = connection_->query("SELECT id FROM attempts WHERE swept = 0 AND expires < ? LIMIT 1000");
  return (query << now).all<std::string>([](Query& q) { return q.text(); });
}

void Database::mark_swept(const std::string& id) {
  (connection_->query("UPDATE attempts SET swept = 1 WHERE id = ?") << id).run();
}

void Database::add_receipt(protocol::ResultStatus status, const protocol::Receipt& receipt) {
  Query query = connection_->query("INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?)");
  query << receipt.unit_id << protocol::kResultStatusNames.of(status) << Blob{receipt.sha256} << receipt.time
        << protocol::kVerdictNames.of(receipt.verdict) << receipt.credit << receipt.reason;
  query.run();
}

std::optional<protocol::Receipt> Database::receipt(const std::string& attempt,
                                                   const protocol::Results& results) {
  Query query = connection_->query(
      "SELECT attempt, sha256, time, verdict, credit, reason FROM receipts "
      "WHERE attempt = ? AND status = ? AND sha256 = ?");
  query << attempt << protocol::kResultStatusNames.of(results.status) << Blob{results.sha256};
  return query.first<protocol::Receipt>([](Query& q) {
    return protocol::Receipt{q.text(),    q.text(), q.time(), protocol::kVerdictNames.parse(q.text()),
                             q.integer(), q.text()};
  });
}

void Database::add_failure(std::int64_t project, const Failure& failure) {
  Query query = connection_->query("INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?, ?)");
  query << project << failure.run << failure.clone << failure.gen << failure.time << failure.reason
        << failure.evidence_key;
  query.run();
}

std::vector<Failure> Database::failures(std::int64_t project, int limit) {
  Query query = connection_->query(
      "SELECT run, clone, gen, time, reason, evidence_key FROM failures WHERE project = ? "
      "ORDER BY time DESC LIMIT ?");
  return (query << project << limit).all<Failure>([](Query& q) {
    return Failure{q.small(), q.small(), q.small(), q.time(), q.text(), q.text()};
  });
}

}  // namespace pleat::server
