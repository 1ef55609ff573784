#include <unordered_map>

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <sqlite3.h>

#include "pleat/base/error.h"

#include "sql.h"

namespace pleat::server::sql {
namespace {

constexpr int kBusyTimeoutMs = 20'000;

void bind(SQLite::Statement& statement, int index, const Value& value) {
  switch (value.kind) {
    case Value::Kind::kInteger:
      statement.bind(index, value.integer);
      break;
    case Value::Kind::kReal:
      statement.bind(index, value.real);
      break;
    case Value::Kind::kText:
      statement.bind(index, value.bytes);
      break;
    case Value::Kind::kBlob:
      statement.bind(index, static_cast<const void*>(value.bytes.data()),
                     static_cast<int>(value.bytes.size()));
      break;
  }
}

Value value_of(const SQLite::Column& column) {
  if (column.isInteger()) {
    return column.getInt64();
  }
  if (column.isFloat()) {
    return column.getDouble();
  }
  const Value::Kind kind = column.isBlob() ? Value::Kind::kBlob : Value::Kind::kText;
  return {column.getString(), kind};
}

std::string without_locking(std::string statement) {
  for (const std::string_view clause : {" FOR UPDATE", " SKIP LOCKED", " FOR SHARE"}) {
    for (std::size_t at = 0; (at = statement.find(clause, at)) != std::string::npos;) {
      statement.erase(at, clause.size());
    }
  }
  return statement;
}

class Sqlite : public Connection {
 public:
  explicit Sqlite(const std::string& file) : database_(file, SQLite::OPEN_READWRITE, kBusyTimeoutMs) {
    database_.exec("PRAGMA synchronous = FULL");
  }

  std::vector<Row> query(const std::string& statement, const Row& parameters) override {
    std::vector<Row> rows;
    run(statement, parameters, [&](Row& row) { rows.push_back(std::move(row)); });
    return rows;
  }
  void execute(const std::string& statement, const Row& parameters) override { query(statement, parameters); }
  void stream(const std::string& statement, const RowHandler& handle) override { run(statement, {}, handle); }

  void begin(Transaction kind) override {
    execute(kind == Transaction::kSnapshot ? "BEGIN" : "BEGIN IMMEDIATE", {});
  }

  void commit() override { execute("COMMIT", {}); }

  void roll_back() noexcept override {
    // After some faults, such as a full disk, SQLite has already rolled back.
    database_.tryExec("ROLLBACK");
  }

  bool is_broken() const override { return false; }
  bool is_postgres() const override { return false; }

  std::int64_t format() override { return database_.execAndGet("PRAGMA user_version").getInt64(); }
  std::string name() const override { return database_.getFilename(); }

 private:
  void run(const std::string& text, const Row& parameters, const RowHandler& handle) {
    auto found = prepared_.find(text);
    if (found == prepared_.end()) {
      found = prepared_.try_emplace(text, database_, without_locking(text)).first;
    }
    SQLite::Statement& statement = found->second;
    try {
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        bind(statement, static_cast<int>(i + 1), parameters[i]);
      }
      while (statement.executeStep()) {
        Row row;
        row.reserve(statement.getColumnCount());
        for (int i = 0; i < statement.getColumnCount(); ++i) {
          row.push_back(value_of(statement.getColumn(i)));
        }
        handle(row);
      }
    } catch (...) {
      statement.tryReset();
      throw;
    }
    statement.reset();
  }

  SQLite::Database database_;
  std::unordered_map<std::string, SQLite::Statement> prepared_;
};

}  // namespace

std::unique_ptr<Connection> open_sqlite(const std::string& file) {
  try {
    return std::make_unique<Sqlite>(file);
  } catch (const SQLite::Exception& error) {
    const int code = error.getErrorCode();
    throw Error("cannot open the database {}: {}{}", file, error.what(),
                code == SQLITE_CANTOPEN || code == SQLITE_READONLY
                    ? ". Check that this user may read and write it, and its folder"
                    : "");
  }
}

}  // namespace pleat::server::sql
