#include "leaderboard.h"

#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/system/net/url.h"

namespace pleat::server {
namespace {

constexpr std::size_t kMostFound = 25;
constexpr int kEveryStanding = INT32_MAX;

}  // namespace

Leaderboard::Leaderboard(std::vector<Standing> standings) : standings_(std::move(standings)) {
  for (std::size_t i = 0; i < standings_.size(); ++i) {
    indices_.emplace(standings_[i].name, i);
  }
}

Ranked Leaderboard::at(std::size_t index) const {
  const Standing& standing = standings_[index];
  return {standing.name,
          {static_cast<std::int64_t>(index) + 1, std::ssize(standings_), standing.units, standing.credit}};
}

std::optional<protocol::Rank> Leaderboard::rank_of(const std::string& name) const {
  const auto found = indices_.find(name);
  return found != indices_.end() ? std::optional(at(found->second).rank) : std::nullopt;
}

std::vector<Ranked> Leaderboard::find(const std::string& part) const {
  std::vector<Ranked> found;
  if (const std::optional<protocol::Rank> rank = part.empty() ? std::nullopt : rank_of(part)) {
    found.push_back({part, *rank});
  }
  const std::string wanted = to_lower(part);
  for (std::size_t i = 0; i < standings_.size() && found.size() < kMostFound; ++i) {
    const std::string& name = standings_[i].name;
    if (part.empty() || (name != part && to_lower(name).find(wanted) != std::string::npos)) {
      found.push_back(at(i));
    }
  }
  return found;
}

Leaderboard rank_users(Database& database) {
  return Leaderboard(database.credits.top_users(kEveryStanding));
}

Leaderboard rank_teams(Database& database) {
  std::vector<Standing> teams = database.credits.top_teams(kEveryStanding);
  std::erase_if(teams, [](const Standing& team) { return team.name == "0"; });
  return Leaderboard(std::move(teams));
}

std::string name_in_query(std::string_view query, std::string_view name) {
  for (const std::string& item : split(query, "&")) {
    if (item.starts_with(std::string(name) + "=")) {
      return printable(trim(net::percent_decoded(item.substr(name.size() + 1))), limits::kUserBytes);
    }
  }
  return "";
}

}  // namespace pleat::server
