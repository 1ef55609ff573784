// What the server needs of an SQL engine. Statements are in PostgreSQL's dialect, as far as SQLite shares it,
// with `?` for parameters. SQLite, which has one writer at a time, leaves out the locking clauses.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/server/database/database.h"

namespace pleat::server::sql {

/// No column holds NULL. Times are milliseconds since 1970.
struct Value {
  enum class Kind { kInteger, kReal, kText, kBlob };

  // NOLINTBEGIN(google-explicit-constructor): parameters are written as plain lists.
  Value(std::int64_t number) : integer(number) {}
  Value(int number) : integer(number) {}
  Value(std::uint64_t bits) : integer(static_cast<std::int64_t>(bits)) {}
  Value(WallTime time) : integer(time.time_since_epoch().count()) {}
  Value(double number) : kind(Kind::kReal), real(number) {}
  Value(std::string text, Kind as = Kind::kText) : kind(as), bytes(std::move(text)) {}
  // NOLINTEND(google-explicit-constructor)

  Kind kind = Kind::kInteger;
  std::int64_t integer = 0;
  double real = 0;
  std::string bytes;
};

inline Value blob(std::string bytes) {
  return {std::move(bytes), Value::Kind::kBlob};
}

using Row = std::vector<Value>;
using RowHandler = std::function<void(Row&)>;

/// For one thread at a time. Each distinct statement is prepared once.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual std::vector<Row> query(const std::string& statement, const Row& parameters) = 0;
  /// Inside a transaction, it may be sent, and may fail, only with the next query or the commit.
  virtual void execute(const std::string& statement, const Row& parameters) = 0;
  /// Inside a transaction: for more rows than memory should hold.
  virtual void stream(const std::string& statement, const RowHandler& handle) = 0;

  virtual void begin(Transaction kind) = 0;
  virtual void commit() = 0;
  virtual void roll_back() noexcept = 0;
  virtual bool is_broken() const = 0;
  virtual bool is_postgres() const = 0;

  /// That of the tables; 0 if there are none.
  virtual std::int64_t format() = 0;
  /// Names the database in messages, without any password.
  virtual std::string name() const = 0;
};

std::unique_ptr<Connection> open_sqlite(const std::string& file);
std::unique_ptr<Connection> open_postgres(const std::string& url);
std::unique_ptr<Connection> open(const std::string& location);

/// Migrates an older format, and throws if there is none or it cannot be read.
void require_current_format(Connection& connection);

/// Runs `work` between begin() and commit(), and rolls back if anything throws.
void transact(Connection& connection, Transaction kind, const std::function<void()>& work);

/// Lends connections to threads. A thread that is in a transaction keeps its own.
class Pool {
 public:
  explicit Pool(std::string location);

  void with_connection(const std::function<void(Connection&)>& work);
  std::vector<Row> query(const std::string& statement, const Row& parameters = {});
  void execute(const std::string& statement, const Row& parameters = {});
  /// The first column of the first row.
  std::int64_t integer(const std::string& statement, const Row& parameters = {});

 private:
  std::unique_ptr<Connection> take();
  void give_back(std::unique_ptr<Connection> connection);

  std::string location_;
  std::mutex mutex_;
  std::condition_variable returned_;
  /// How many more may be lent.
  int free_;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::map<std::thread::id, Connection*> lent_;
};

}  // namespace pleat::server::sql
