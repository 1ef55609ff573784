#include "host_record.h"

#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "dispatch/matching.h"

namespace pleat::server {
namespace {

/// Puts its unit or its check back in the queue, unless another attempt has that now. Returns whether a unit
/// went back.
bool put_back_from(Database& database, const Attempt& attempt) {
  Unit unit = database.units.get(attempt.unit, Read::kForUpdate);
  if (unit.holder == attempt.id) {
    unit.state = UnitState::kWaiting;
    database.units.update(unit);
    return true;
  }
  if (auto check = database.checks.find(unit.id, Read::kForUpdate); check && check->holder == attempt.id) {
    check->reissue_at = {};
    database.checks.update(*check);
  }
  return false;
}

}  // namespace

void add_strike(HostTables& hosts, const std::string& client_id, WallTime now) {
  if (std::optional<Host> host = hosts.find(client_id, Read::kForUpdate)) {
    ++host->streak;
    host->rests_until = now + rest_after(host->strikes());
    hosts.save(*host);
  }
}

void add_dump(HostTables& hosts, const Attempt& attempt, WallTime now) {
  std::optional<Host> host = attempt.closed ? std::nullopt : hosts.find(attempt.client_id, Read::kForUpdate);
  if (!host) {
    return;
  }
  ++host->dumps;
  // A machine with many cards that is told to stop gives back all its units at once.
  if (attempt.issued >= host->dumped_at || host->dumped_at > now + kClockSlack) {
    ++host->dump_streak;
    host->dumped_at = now;
    host->rests_until = now + rest_after(host->strikes());
  }
  hosts.save(*host);
}

bool is_banned(HostTables& hosts, const std::string& client_id) {
  return hosts.find(client_id).value_or(Host()).banned;
}

int set_banned(Database& database, const std::string& client_id, bool banned) {
  int released = 0;
  database.transaction([&] {
    database.catalog.lock_projects();
    for (const Attempt& attempt : banned ? database.attempts.open_of(client_id) : std::vector<Attempt>()) {
      database.attempts.close(attempt.id);
      released += put_back_from(database, attempt) ? 1 : 0;
    }
    if (banned) {
      database.checks.forget_doubts_of(client_id);
    }
    Host host = database.hosts.find(client_id, Read::kForUpdate).value();
    host.banned = banned;
    database.hosts.save(host);
    if (!banned) {
      database.hosts.end_streak(client_id);
    }
  });
  return released;
}

std::vector<Unit> release_units(Database& database, const std::string& client_id, WallTime now,
                                const std::function<bool(const Unit&)>& is_chosen) {
  std::vector<Unit> released;
  database.transaction([&] {
    database.catalog.lock_projects();
    for (const Attempt& attempt : database.attempts.open_of(client_id)) {
      if (const Unit unit = database.units.get(attempt.unit);
          attempt.expires > now && (unit.state != UnitState::kDone || attempt.recipe.is_check) &&
          is_chosen(unit)) {
        database.attempts.set_expiry(attempt.id, now);
        put_back_from(database, attempt);
        released.push_back(unit);
      }
    }
  });
  return released;
}

Host find_host(HostTables& hosts, std::string_view id) {
  constexpr std::size_t kFewestDigits = 8;
  const std::optional<std::string> bytes = from_hex(to_lower(trim(id)));
  if (!bytes || 2 * bytes->size() < kFewestDigits) {
    throw UsageError("'{}' is not a host's id. Give the hexadecimal digits that pleat-server hosts shows",
                     printable(id, 80));
  }
  const std::vector<Host> found = hosts.with_prefix(*bytes);
  if (found.empty()) {
    throw NotFound("no host {} has had a unit from this lab. List them with pleat-server hosts",
                   to_hex(*bytes));
  }
  if (found.size() > 1) {
    throw Conflict("more than one host's id begins with {}. Give more of it", to_hex(*bytes));
  }
  return found.front();
}

}  // namespace pleat::server
