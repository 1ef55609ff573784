// Records as rows. Each record's columns are named once, in a function that serves for reading and writing.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "pleat/base/error.h"
#include "pleat/server/database/records.h"

#include "sql.h"

namespace pleat::server::sql {

/// Sees a record's members in order. Given a row it fills them in; without one it collects them.
class Columns {
 public:
  explicit Columns(Row* source = nullptr) : source_(source) {}

  void operator()(const char* name, std::int64_t& member);
  void operator()(const char* name, double& member);
  void operator()(const char* name, std::string& member, Value::Kind kind = Value::Kind::kText);
  void operator()(const char* name, WallTime& member);
  void operator()(const char* name, std::chrono::seconds& member);
  /// Words, stored with spaces between them.
  void operator()(const char* name, std::vector<std::string>& member);

  template <typename Integer>
  requires std::is_integral_v<Integer>
  void operator()(const char* name, Integer& member) {
    auto wide = static_cast<std::int64_t>(member);
    (*this)(name, wide);
    member = static_cast<Integer>(wide);
  }

  template <typename Enum, std::size_t Count>
  void operator()(const char* name, Enum& member, const EnumNames<Enum, Count>& spellings) {
    std::string text(spellings.of(member));
    (*this)(name, text);
    member = spellings.parse(text);
  }

  /// Each with its table's name in front.
  std::string list() const;
  std::string insert_statement() const;
  /// By the first column, which it expects as the last parameter.
  std::string update_statement() const;

  const char* table = "";
  Row values;

 private:
  /// Null when collecting.
  Value* next(const char* name);

  Row* source_;
  std::size_t position_ = 0;
  std::vector<const char*> names_;
};

struct ReceiptRow {
  protocol::ResultStatus status = protocol::ResultStatus::kOk;
  protocol::Receipt receipt;
};

void visit(Columns& column, SiteRecord& site);
void visit(Columns& column, CoreRecord& core);
void visit(Columns& column, Project& project);
void visit(Columns& column, Run& run);
void visit(Columns& column, Unit& unit);
void visit(Columns& column, Attempt& attempt);
void visit(Columns& column, Holding& holding);
void visit(Columns& column, Leg& leg);
void visit(Columns& column, Certificates& certificates);
void visit(Columns& column, UploadPart& part);
void visit(Columns& column, ReceiptRow& row);
void visit(Columns& column, Failure& failure);
void visit(Columns& column, Host& host);
void visit(Columns& column, Contribution& contribution);
void visit(Columns& column, Clone& clone);
void visit(Columns& column, CloneProgress& progress);
void visit(Columns& column, Check& check);
void visit(Columns& column, Invalidation& invalidation);
void visit(Columns& column, Token& token);
void visit(Columns& column, Machine& machine);
void visit(Columns& column, Reservation& reservation);
void visit(Columns& column, StoredPayload& payload);

template <typename Record>
Columns columns_of(Record record) {
  Columns columns;
  visit(columns, record);
  return columns;
}

template <typename Record>
std::vector<Record> records_in(std::vector<Row> rows) {
  std::vector<Record> records;
  for (Row& row : rows) {
    Columns columns(&row);
    visit(columns, records.emplace_back());
  }
  return records;
}

template <typename Record>
std::optional<Record> first_of(std::vector<Record> records) {
  return records.empty() ? std::nullopt : std::optional(std::move(records.front()));
}

/// `rest` follows "SELECT ... FROM table ".
template <typename Record>
std::vector<Record> select(Pool& pool, const std::string& rest, const Row& parameters = {}) {
  const Columns columns = columns_of(Record());
  return records_in<Record>(
      pool.query(fmt::format("SELECT {} FROM {} {}", columns.list(), columns.table, rest), parameters));
}

inline const char* locking(Read read) {
  return read == Read::kPlain ? "" : " FOR UPDATE";
}

template <typename Record>
std::optional<Record> find(Pool& pool, const std::string& rest, const Row& parameters,
                           Read read = Read::kPlain) {
  return first_of(select<Record>(pool, rest + locking(read), parameters));
}

/// For a row that another refers to.
template <typename Record>
Record get(Pool& pool, const std::string& rest, const Row& parameters, Read read = Read::kPlain) {
  if (std::optional<Record> record = find<Record>(pool, rest, parameters, read)) {
    return *std::move(record);
  }
  throw DatabaseFault("the database is damaged: a row of {} is missing", columns_of(Record()).table);
}

/// `rest` follows "INSERT ... VALUES (...) ".
template <typename Record>
std::string insert_statement(std::string_view rest) {
  static const std::string statement = columns_of(Record()).insert_statement();
  return std::string(statement).append(rest);
}

template <typename Record>
void insert(Pool& pool, Record record, std::string_view rest = "") {
  pool.execute(insert_statement<Record>(rest), columns_of(std::move(record)).values);
}

template <typename Record>
void update(Pool& pool, Record record) {
  static const std::string statement = columns_of(Record()).update_statement();
  Row values = columns_of(std::move(record)).values;
  std::rotate(values.begin(), values.begin() + 1, values.end());
  pool.execute(statement, values);
}

}  // namespace pleat::server::sql
