// The rank of every volunteer, or of every team.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pleat/contracts/protocol/lab_news.h"
#include "pleat/server/database/database.h"

namespace pleat::server {

struct Ranked {
  std::string name;
  protocol::Rank rank;
};

class Leaderboard {
 public:
  Leaderboard() = default;
  /// The best first.
  explicit Leaderboard(std::vector<Standing> standings);

  std::optional<protocol::Rank> rank_of(const std::string& name) const;
  /// The best of those whose name holds `part`, in any letter case, after the one whose name it is.
  std::vector<Ranked> find(const std::string& part) const;

 private:
  Ranked at(std::size_t index) const;

  std::vector<Standing> standings_;
  std::unordered_map<std::string, std::size_t> indices_;
};

Leaderboard rank_users(Database& database);
/// Team 0 is no team.
Leaderboard rank_teams(Database& database);

/// The decoded value of a name in a URL's query, or nothing. It is cut and made printable as names are.
std::string name_in_query(std::string_view query, std::string_view name);

}  // namespace pleat::server
