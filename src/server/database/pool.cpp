#include <utility>

#include "sql.h"

namespace pleat::server {

bool is_postgres_url(std::string_view location) {
  return location.starts_with("postgresql://") || location.starts_with("postgres://");
}

namespace sql {
namespace {

/// Ten servers fit within PostgreSQL's default limit. SQLite has one writer anyway.
constexpr int kPostgresConnections = 8;

}  // namespace

std::unique_ptr<Connection> open(const std::string& location) {
  return is_postgres_url(location) ? open_postgres(location) : open_sqlite(location);
}

void transact(Connection& connection, Transaction kind, const std::function<void()>& work) {
  connection.begin(kind);
  try {
    work();
    connection.commit();
  } catch (...) {
    connection.roll_back();
    throw;
  }
}

Pool::Pool(std::string location)
    : location_(std::move(location)), free_(is_postgres_url(location_) ? kPostgresConnections : 1) {}

/// Null if a new one is to be opened.
std::unique_ptr<Connection> Pool::take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return free_ > 0; });
  --free_;
  std::unique_ptr<Connection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  return connection;
}

void Pool::give_back(std::unique_ptr<Connection> connection) {
  const std::lock_guard lock(mutex_);
  lent_.erase(std::this_thread::get_id());
  if (connection && !connection->is_broken()) {
    idle_.push_back(std::move(connection));
  } else {
    // What broke one, such as a restart of the database, has broken them all.
    idle_.clear();
  }
  ++free_;
  returned_.notify_one();
}

void Pool::with_connection(const std::function<void(Connection&)>& work) {
  std::unique_lock lock(mutex_);
  if (const auto own = lent_.find(std::this_thread::get_id()); own != lent_.end()) {
    Connection& connection = *own->second;
    lock.unlock();
    work(connection);
    return;
  }
  lock.unlock();
  std::unique_ptr<Connection> connection = take();
  try {
    if (!connection) {
      connection = open(location_);
    }
    lock.lock();
    lent_[std::this_thread::get_id()] = connection.get();
    lock.unlock();
    work(*connection);
  } catch (...) {
    give_back(std::move(connection));
    throw;
  }
  give_back(std::move(connection));
}

std::vector<Row> Pool::query(const std::string& statement, const Row& parameters) {
  std::vector<Row> rows;
  with_connection([&](Connection& connection) { rows = connection.query(statement, parameters); });
  return rows;
}

void Pool::execute(const std::string& statement, const Row& parameters) {
  with_connection([&](Connection& connection) { connection.execute(statement, parameters); });
}

std::int64_t Pool::integer(const std::string& statement, const Row& parameters) {
  return query(statement, parameters).at(0).at(0).integer;
}

}  // namespace sql
}  // namespace pleat::server
