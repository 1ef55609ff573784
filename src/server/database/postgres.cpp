// libpq in pipeline mode: a transaction's BEGIN and its writes travel with its next query or its COMMIT.
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

#include <libpq-fe.h>

#include "pleat/base/big_endian.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "sql.h"

namespace pleat::server::sql {
namespace {

constexpr Oid kBytea = 17;
constexpr Oid kInt8 = 20;
constexpr Oid kText = 25;
constexpr Oid kFloat8 = 701;
constexpr int kMostQueued = 500;

// Every statement has an index to use, and the queue's plan must not depend on the statistics of a moment
// when it was empty. A server that vanishes in mid-transaction must not keep its rows locked. A receipt needs
// a synchronous commit; a stricter setting is left alone.
constexpr const char* kSessionSettings =
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;"
    "SET plan_cache_mode = force_generic_plan; SET client_min_messages = error;"
    "SET default_transaction_isolation = 'read committed';"
    "SET idle_in_transaction_session_timeout = '60s';"
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = "
    "'off'";

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

std::string one_line(const char* message) {
  return printable(join(split(message), " "), 500);
}

std::string number_parameters(const std::string& statement) {
  std::string numbered;
  int count = 0;
  for (const char letter : statement) {
    numbered += letter == '?' ? fmt::format("${}", ++count) : std::string(1, letter);
  }
  return numbered;
}

Oid type_of(const Value& value) {
  constexpr std::array<Oid, 4> kTypes{kInt8, kFloat8, kText, kBytea};
  return kTypes.at(static_cast<std::size_t>(value.kind));
}

// In binary form, numbers are big-endian, and text and bytes are as they are.
std::string bytes_of_number(const Value& value) {
  const auto bits = value.kind == Value::Kind::kReal ? std::bit_cast<std::uint64_t>(value.real)
                                                     : static_cast<std::uint64_t>(value.integer);
  std::string bytes(sizeof bits, '\0');
  write_big_endian(bytes, 0, static_cast<std::uint32_t>(bits >> 32));
  write_big_endian(bytes, sizeof bits / 2, static_cast<std::uint32_t>(bits));
  return bytes;
}

Value value_of(std::string_view bytes, Oid type) {
  if (type == kBytea || type == kText) {
    return {std::string(bytes), type == kText ? Value::Kind::kText : Value::Kind::kBlob};
  }
  if (bytes.size() != sizeof(std::uint64_t)) {
    return static_cast<int>(read_big_endian(bytes, 0));
  }
  const std::uint64_t bits = std::uint64_t{read_big_endian(bytes, 0)} << 32 | read_big_endian(bytes, 4);
  return type == kFloat8 ? Value(std::bit_cast<double>(bits)) : Value(bits);
}

std::vector<Row> rows_of(const PGresult* result) {
  std::vector<Row> rows(PQntuples(result));
  for (int row = 0; row < std::ssize(rows); ++row) {
    rows[row].reserve(PQnfields(result));
    for (int column = 0; column < PQnfields(result); ++column) {
      const std::string_view bytes(PQgetvalue(result, row, column), PQgetlength(result, row, column));
      rows[row].push_back(value_of(bytes, PQftype(result, column)));
    }
  }
  return rows;
}

PGconn* connect(const std::string& url) {
  char* problem = nullptr;
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), &problem), PQconninfoFree);
  PQfreemem(problem);
  if (!options) {
    // libpq's own message would repeat the password.
    throw Error("the database's URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:PORT/NAME");
  }
  // The URL comes last, so that it can override the rest.
  const std::array<const char*, 7> names{"connect_timeout", "keepalives_idle",  "tcp_user_timeout",
                                         "client_encoding", "application_name", "dbname"};
  const std::array<const char*, 7> values{"20", "30", "60000", "UTF8", "pleat-server", url.c_str()};
  return PQconnectdbParams(names.data(), values.data(), 1);
}

class Postgres : public Connection {
 public:
  explicit Postgres(const std::string& url) : link_(connect(url), PQfinish) {
    if (PQstatus(link_.get()) != CONNECTION_OK) {
      throw DatabaseFault("cannot connect to the database: {}", one_line(PQerrorMessage(link_.get())));
    }
    const Result result(PQexec(link_.get(), kSessionSettings), PQclear);
    require(PQresultStatus(result.get()) == PGRES_TUPLES_OK && PQenterPipelineMode(link_.get()) == 1);
  }

  std::vector<Row> query(const std::string& statement, const Row& parameters) override {
    send(statement, parameters);
    return rows_of(finish().back().get());
  }

  void execute(const std::string& statement, const Row& parameters) override {
    send(statement, parameters);
    if (!in_transaction_ || queued_ >= kMostQueued) {
      finish();
    }
  }

  void stream(const std::string& statement, const RowHandler& handle) override {
    // The handler may take its time.
    execute("SET LOCAL idle_in_transaction_session_timeout = 0", {});
    execute("SET LOCAL enable_seqscan = on", {});
    const std::string cursor = fmt::format("rows{}", ++names_);
    execute(fmt::format("DECLARE {} NO SCROLL CURSOR FOR {}", cursor, statement), {});
    finish();
    for (std::vector<Row> rows; !(rows = query("FETCH 1000 FROM " + cursor, {})).empty();) {
      for (Row& row : rows) {
        handle(row);
      }
    }
  }

  void begin(Transaction kind) override {
    in_transaction_ = true;
    send(kind == Transaction::kSnapshot ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" : "BEGIN", {});
  }

  void commit() override {
    query("COMMIT", {});
    in_transaction_ = false;
  }

  void roll_back() noexcept override {
    in_transaction_ = false;
    try {
      if (!broken_) {
        query("ROLLBACK", {});
      }
    } catch (const std::exception&) {
      broken_ = true;
    }
  }

  bool is_broken() const override { return broken_; }
  bool is_postgres() const override { return true; }

  std::int64_t format() override {
    return query("SELECT 1 WHERE to_regclass('site') IS NOT NULL", {}).empty()
               ? 0
               : query("SELECT format FROM site", {}).at(0).at(0).integer;
  }

  std::string name() const override {
    return fmt::format("the PostgreSQL database '{}' on {}", PQdb(link_.get()), PQhost(link_.get()));
  }

 private:
  void require(bool succeeded) {
    if (!succeeded) {
      fail(PQerrorMessage(link_.get()));
    }
  }

  /// The connection is given up, which also ends its transaction and forgets half-prepared statements.
  [[noreturn]] void fail(const char* message) {
    broken_ = true;
    throw DatabaseFault("{} failed: {}", name(), one_line(message));
  }

  const std::string& prepare(const std::string& statement, const Row& parameters) {
    const auto [place, fresh] = prepared_.try_emplace(statement);
    if (fresh) {
      place->second = fmt::format("s{}", ++names_);
      std::vector<Oid> types;
      for (const Value& value : parameters) {
        types.push_back(type_of(value));
      }
      require(PQsendPrepare(link_.get(), place->second.c_str(), number_parameters(statement).c_str(),
                            static_cast<int>(types.size()), types.data()) == 1);
      ++queued_;
    }
    return place->second;
  }

  void send(const std::string& statement, const Row& parameters) {
    if (broken_) {
      fail("an earlier statement went wrong");
    }
    const std::string& name = prepare(statement, parameters);
    const std::size_t count = parameters.size();
    std::vector<std::string> numbers(count);
    std::vector<const char*> values(count);
    std::vector<int> lengths(count);
    const std::vector<int> binary(count, 1);
    for (std::size_t i = 0; i < count; ++i) {
      const Value& value = parameters[i];
      const bool is_number = value.kind == Value::Kind::kInteger || value.kind == Value::Kind::kReal;
      numbers[i] = is_number ? bytes_of_number(value) : "";
      const std::string& bytes = is_number ? numbers[i] : value.bytes;
      values[i] = bytes.data();
      lengths[i] = static_cast<int>(bytes.size());
    }
    require(PQsendQueryPrepared(link_.get(), name.c_str(), static_cast<int>(count), values.data(),
                                lengths.data(), binary.data(), 1) == 1);
    ++queued_;
  }

  /// Waits for all that was sent.
  std::vector<Result> finish() {
    require(PQpipelineSync(link_.get()) == 1);
    std::vector<Result> results;
    for (int left = std::exchange(queued_, 0); left > 0; --left) {
      const PGresult* result = results.emplace_back(PQgetResult(link_.get()), PQclear).get();
      require(result != nullptr);
      if (const auto status = PQresultStatus(result);
          status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
        fail(PQresultErrorMessage(result));
      }
      require(Result(PQgetResult(link_.get()), PQclear) == nullptr);
    }
    const Result end(PQgetResult(link_.get()), PQclear);
    require(PQresultStatus(end.get()) == PGRES_PIPELINE_SYNC);
    return results;
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> link_;
  std::unordered_map<std::string, std::string> prepared_;
  int names_ = 0;
  int queued_ = 0;
  bool in_transaction_ = false;
  bool broken_ = false;
};

}  // namespace

std::unique_ptr<Connection> open_postgres(const std::string& url) {
  return std::make_unique<Postgres>(url);
}

}  // namespace pleat::server::sql
