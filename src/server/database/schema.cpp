// The tables, their migration, and copying them between engines.
#include <array>

#include "pleat/base/files.h"
#include "pleat/base/text.h"

#include "tables.h"

namespace pleat::server {
namespace {

using sql::Connection;
using sql::Row;

constexpr std::int64_t kFormat = 4;
/// That of the first release.
constexpr std::int64_t kOldestFormat = 3;

// Digests are raw bytes. Every column is NOT NULL.
constexpr const char* kTables = R"(
CREATE TABLE site (
  format {int}, revision {int}, url {text}, collection_urls {text}, root {text}, store {text});
CREATE TABLE cores (
  published {serial}, key {text} UNIQUE, type {int}, version {text}, manifest {text}, sha256 {blob},
  signature {blob}, certificate {text}, state {text} DEFAULT 'released');
CREATE TABLE projects (
  id {int} PRIMARY KEY, clones {int}, gens {int}, timeout_s {int}, deadline_s {int}, credit {int},
  max_failures {int}, salt {blob}, runs {int}, largest_run {int}, state {text} DEFAULT 'active', title {blank},
  description {blank}, cause {blank}, weight {int} DEFAULT 1, platforms {blank},
  least_precision {text} DEFAULT 'single', memory_mib {zero}, gpu_memory_mib {zero}, beta {zero}, key {zero},
  share_gpu {zero});
CREATE TABLE runs (
  project {int}, run {int}, inputs_key {text}, atoms {int}, temperature {real}, PRIMARY KEY (project, run));
CREATE TABLE units (
  id {serial}, project {int}, run {int}, clone {int}, gen {int}, state {text} DEFAULT 'waiting', holder {blank},
  reissue_at {zero}, failures {zero}, start_key {blank}, resume_key {blank}, resume_step {zero},
  result_key {blank}, done_at {zero}, donor {blank}, team {zero}, credit {zero}, core {blank}, platform {blank},
  device {blank}, used_precision {blank}, ns_per_day {real} DEFAULT 0, UNIQUE (project, run, clone, gen));
CREATE TABLE attempts (
  id {text} PRIMARY KEY, unit {int}, assignment_sha256 {blob}, client_id {blob}, donor {text}, team {int},
  issued {int}, expires {int}, sha256 {blob}, size {int}, upload_sha256 {blob}, upload_size {int}, closed {int},
  device {blank}, usage_percent {int} DEFAULT 100, seed {zero}, resume_key {blank}, signature {no_bytes},
  signer {blank}, upload_status {text} DEFAULT 'dumped', upload_round {zero}, assigned {zero}, timeout_s {zero},
  credit {zero});
CREATE TABLE signers (id {text} PRIMARY KEY, certificate {text}, intermediate {text});
CREATE TABLE upload_parts (
  attempt {text}, round {int}, first_byte {int}, size {int}, PRIMARY KEY (attempt, first_byte, round, size));
CREATE TABLE receipts (
  attempt {text}, status {text}, sha256 {blob}, time {int}, verdict {text}, credit {int}, reason {text},
  PRIMARY KEY (attempt, status, sha256));
CREATE TABLE failures (
  project {int}, run {int}, clone {int}, gen {int}, time {int}, reason {text}, evidence_key {text}, unit {int},
  client_id {no_bytes}, donor {blank}, forgiven {zero});
CREATE TABLE hosts (client_id {blob} PRIMARY KEY, donor {text}, streak {int}, rests_until {int});
CREATE TABLE contributions (
  client_id {blob}, device {text}, project {int}, donor {text}, team {int}, units {int}, credit {int},
  speed {real}, time {int}, PRIMARY KEY (client_id, device, project, donor, team));
CREATE TABLE legs (
  key {text} PRIMARY KEY, previous_key {text}, step {int}, done_at {int}, donor {text}, team {int}, credit {int},
  core {text}, platform {text}, device {text}, used_precision {text}, ns_per_day {real});
)";

constexpr const char* kColumnsSinceFormat4 = R"(
ALTER TABLE attempts ADD COLUMN resume_step {zero};
ALTER TABLE attempts ADD COLUMN platforms {blank};
ALTER TABLE attempts ADD COLUMN least_precision {text} DEFAULT 'single';
)";

// Format 3 turned late results away. A client that missed that answer still has its result.
constexpr const char* kFromFormat3 = R"(
UPDATE attempts SET resume_step = coalesce((SELECT step FROM legs WHERE key = attempts.resume_key), 0)
  WHERE closed = 0 AND resume_key <> '';
DELETE FROM receipts WHERE verdict = 'expired' AND status IN ('ok', 'returned');
)";

// What a request reads is found through an index that holds only live rows, so history costs it nothing.
constexpr const char* kIndexes = R"(
CREATE INDEX units_waiting ON units (project, gen, id) WHERE state = 'waiting';
CREATE INDEX units_running ON units (project, reissue_at) WHERE state = 'running';
CREATE INDEX units_done ON units (project, done_at) WHERE state = 'done';
CREATE INDEX units_failed ON units (project) WHERE state = 'failed';
CREATE INDEX attempts_open ON attempts (client_id, expires) WHERE closed = 0;
CREATE INDEX failures_by_time ON failures (project, time);
CREATE INDEX failures_by_unit ON failures (unit);
)";

constexpr std::array kTableNames{"site",     "cores",         "projects",     "runs",     "units",
                                 "attempts", "signers",       "upload_parts", "receipts", "failures",
                                 "hosts",    "contributions", "legs"};

constexpr std::array kLastingKeys{"SELECT key FROM cores", "SELECT inputs_key FROM runs",
                                  "SELECT result_key FROM units WHERE result_key <> ''",
                                  "SELECT evidence_key FROM failures WHERE evidence_key <> ''"};

void run_script(Connection& connection, std::string_view script) {
  for (const std::string& statement : split(trim(script), ";")) {
    connection.query(statement, {});
  }
}

void create_tables(Connection& connection, const char* tables) {
  const bool postgres = connection.is_postgres();
  const std::string blob = postgres ? "BYTEA NOT NULL" : "BLOB NOT NULL";
  run_script(connection,
             fmt::format(fmt::runtime(tables), fmt::arg("int", "BIGINT NOT NULL"),
                         fmt::arg("zero", "BIGINT NOT NULL DEFAULT 0"),
                         fmt::arg("real", "DOUBLE PRECISION NOT NULL"),
                         fmt::arg("text", postgres ? "TEXT COLLATE \"C\" NOT NULL" : "TEXT NOT NULL"),
                         fmt::arg("blank", "TEXT NOT NULL DEFAULT ''"), fmt::arg("blob", blob),
                         fmt::arg("no_bytes", blob + (postgres ? " DEFAULT ''" : " DEFAULT x''")),
                         fmt::arg("serial", postgres ? "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"
                                                     : "INTEGER PRIMARY KEY")));
}

void set_format(Connection& connection, std::int64_t format) {
  connection.execute("UPDATE site SET format = ?", {format});
  if (!connection.is_postgres()) {
    connection.execute(fmt::format("PRAGMA user_version = {}", format), {});
  }
}

void migrate_from_format_3(Connection& connection) {
  create_tables(connection, kColumnsSinceFormat4);
  run_script(connection, kFromFormat3);
  set_format(connection, 4);
}

void create_current_tables(Connection& connection) {
  create_tables(connection, kTables);
  create_tables(connection, kColumnsSinceFormat4);
}

void require_empty(Connection& connection) {
  if (connection.format() != 0) {
    throw Error("{} already holds a project, which will not be overwritten. Choose an empty database",
                connection.name());
  }
}

using Filler = std::function<void(Connection&)>;

void create_postgres(const std::string& url, const Filler& fill) {
  const std::unique_ptr<Connection> connection = sql::open(url);
  require_empty(*connection);
  sql::transact(*connection, Transaction::kDurable, [&] {
    connection->execute("SET LOCAL idle_in_transaction_session_timeout = 0", {});
    create_current_tables(*connection);
    fill(*connection);
    run_script(*connection, kIndexes);
    run_script(*connection, R"(
      SELECT setval(pg_get_serial_sequence('units', 'id'), max(id)) FROM units;
      SELECT setval(pg_get_serial_sequence('cores', 'published'), max(published)) FROM cores;
      ALTER TABLE units SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
      ALTER TABLE attempts SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000))");
  });
}

/// Replaces any file that is there.
void create_sqlite(const fs::path& file, const Filler& fill) {
  const fs::path draft = file.string() + ".tmp";
  remove_tree(draft);
  remove_tree(draft.string() + "-journal");
  {
    // SQLite gives its other files the mode of this one.
    const OutputFile private_file(draft, 0600);
  }
  {
    const std::unique_ptr<Connection> connection = sql::open(draft);
    sql::transact(*connection, Transaction::kDurable, [&] {
      create_current_tables(*connection);
      fill(*connection);
      run_script(*connection, fmt::format("{} PRAGMA user_version = {}", kIndexes, kFormat));
    });
    connection->execute("PRAGMA journal_mode = WAL", {});
  }
  remove_tree(file.string() + "-wal");
  rename_durably(draft, file);
}

void create_filled(const std::string& location, const Filler& fill) {
  is_postgres_url(location) ? create_postgres(location, fill) : create_sqlite(location, fill);
}

void copy_table(Connection& from, Connection& to, const char* table) {
  std::string statement;
  from.stream(fmt::format("SELECT * FROM {}", table), [&](const Row& row) {
    if (statement.empty()) {
      statement = fmt::format("INSERT INTO {} VALUES ({})", table,
                              join(std::vector<std::string>(row.size(), "?"), ", "));
    }
    to.execute(statement, row);
  });
}

}  // namespace

void sql::require_current_format(Connection& connection) {
  if (const std::int64_t found = connection.format(); found >= kOldestFormat && found < kFormat) {
    transact(connection, Transaction::kDurable, [&] {
      if (connection.is_postgres()) {
        connection.query("SELECT format FROM site FOR UPDATE", {});
      }
      // Another process may have got there first.
      if (connection.format() == 3) {
        migrate_from_format_3(connection);
      }
    });
  }
  const std::int64_t format = connection.format();
  if (format == 0) {
    throw Error("{} holds no project. Fill it with pleat-server init, move or restore", connection.name());
  }
  if (format < kOldestFormat) {
    throw Error(
        "{} has format {}, from before Pleat's first release. Open it once with pleat-server 0.1.0, which "
        "migrates it",
        connection.name(), format);
  }
  if (format != kFormat) {
    throw Error("{} has format {}, which this version of Pleat cannot read; upgrade Pleat", connection.name(),
                format);
  }
}

Database::Database(const std::string& location) : pool_(std::make_unique<sql::Pool>(location)) {
  pool_->with_connection(sql::require_current_format);
}

Database::~Database() = default;

void Database::transaction(const std::function<void()>& work, Transaction kind) {
  pool_->with_connection([&](sql::Connection& connection) { sql::transact(connection, kind, work); });
}

bool Database::exists(const std::string& location) {
  return is_postgres_url(location) ? sql::open(location)->format() != 0 : fs::exists(location);
}

void Database::require_none(const std::string& location) {
  if (is_postgres_url(location) || fs::exists(location)) {
    require_empty(*sql::open(location));
  }
}

void Database::create(const std::string& location, SiteRecord site) {
  site.format = kFormat;
  const sql::Columns columns = sql::columns_of(std::move(site));
  create_filled(location, [&](Connection& connection) {
    connection.execute(columns.insert_statement(), columns.values);
  });
}

void Database::copy_to(const std::string& location, const std::string& store,
                       const std::function<bool(const std::string&, Payload)>& with_keys) {
  const auto copy = [&](Connection& from, Connection& to) {
    for (const char* table : kTableNames) {
      copy_table(from, to, table);
    }
    for (const char* keys : kLastingKeys) {
      from.stream(keys, [&](const Row& row) { with_keys(row[0].bytes, Payload::kLasting); });
    }
    from.stream("SELECT resume_key, id FROM units WHERE resume_key <> ''", [&](const Row& row) {
      if (!with_keys(row[0].bytes, Payload::kCheckpoint)) {
        to.execute("UPDATE units SET resume_key = '', resume_step = 0 WHERE id = ?", {row[1]});
      }
    });
    // Clients send unfinished uploads again.
    to.execute("DELETE FROM upload_parts", {});
    to.execute("UPDATE site SET store = ?", {store});
  };
  create_filled(location, [&](Connection& to) {
    transaction([&] { pool_->with_connection([&](Connection& from) { copy(from, to); }); },
                Transaction::kSnapshot);
  });
}

}  // namespace pleat::server
