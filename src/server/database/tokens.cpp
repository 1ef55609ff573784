// The API's tokens, and the pieces that were uploaded with them.
#include "tables.h"

namespace pleat::server {

bool TokenTable::add(const Token& token) {
  const std::string statement = sql::insert_statement<Token>("ON CONFLICT DO NOTHING RETURNING name");
  return !pool_->query(statement, sql::columns_of(token).values).empty();
}

bool TokenTable::remove(const std::string& name) {
  return !pool_->query("DELETE FROM tokens WHERE name = ? RETURNING name", {name}).empty();
}

std::vector<Token> TokenTable::all() {
  return sql::select<Token>(*pool_, "ORDER BY name");
}

void PieceTable::add(const std::string& hash, WallTime now) {
  pool_->execute("INSERT INTO pieces VALUES (?, ?) ON CONFLICT (hash) DO UPDATE SET time = excluded.time",
                 {hash, now});
}

bool PieceTable::touch(const std::string& hash, WallTime now) {
  return !pool_->query("UPDATE pieces SET time = ? WHERE hash = ? RETURNING time", {now, hash}).empty();
}

std::vector<std::string> PieceTable::remove_older(WallTime time) {
  std::vector<std::string> hashes;
  for (sql::Row& row : pool_->query("DELETE FROM pieces WHERE time < ? RETURNING hash", {time})) {
    hashes.push_back(std::move(row[0].bytes));
  }
  return hashes;
}

}  // namespace pleat::server
