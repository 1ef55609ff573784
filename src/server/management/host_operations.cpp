// The calls that list and ban hosts, and take their results back.
#include <limits>

#include "pleat/base/text.h"

#include "dispatch/attempts.h"
#include "operation.h"
#include "projects/json_members.h"
#include "projects/record_json.h"
#include "projects/status.h"
#include "trust/host_record.h"
#include "trust/invalidation.h"

namespace pleat::server {
namespace {

Outcome get_hosts(const Invocation& invocation) {
  HostTables& tables = invocation.site.database.hosts;
  if (invocation.wants_text()) {
    return plain_text(hosts_text(tables, invocation.now));
  }
  Json hosts = Json::array();
  for (const HostSummary& summary : tables.summaries(invocation.now)) {
    hosts.push_back(host_json(summary, invocation.now));
  }
  return Json{{"hosts", std::move(hosts)}};
}

Outcome patch_host(const Invocation& invocation) {
  Database& database = invocation.site.database;
  JsonMembers body(invocation.call.body, "the request");
  const std::optional<bool> banned = body.flag("banned");
  body.finish();
  if (!banned) {
    body.refuse("banned", "true or false");
  }
  const Host host = find_host(database.hosts, invocation.ids[0]);
  const int released = set_banned(database, host.client_id, *banned);
  const std::string name = describe_host(host.user, host.client_id);
  invocation.report(
      *banned ? fmt::format("{} is banned. Units put back: {}. Its results stay until you invalidate them",
                            name, released)
              : name + " may have work again");
  return Json{{"id", host_id(host.client_id)}, {"banned", *banned}, {"released", released}};
}

Outcome post_release(const Invocation& invocation) {
  constexpr std::int64_t kMost = std::numeric_limits<int>::max();
  JsonMembers body(invocation.call.body, "the request");
  const std::optional<std::int64_t> project = body.whole("project", 1, kMost);
  const std::optional<std::int64_t> run = body.whole("run", 0, kMost);
  const std::optional<std::int64_t> clone = body.whole("clone", 0, kMost);
  body.finish();
  Database& database = invocation.site.database;
  const Host host = find_host(database.hosts, invocation.ids[0]);
  const std::vector<Unit> released =
      release_units(database, host.client_id, invocation.now, [&](const Unit& unit) {
        return project.value_or(unit.project) == unit.project && run.value_or(unit.run) == unit.run &&
               clone.value_or(unit.clone) == unit.clone;
      });
  const std::string name = describe_host(host.user, host.client_id);
  if (released.empty()) {
    throw NotFound("{} holds no {}unit. pleat-server hosts lists those that it holds", name,
                   project || run || clone ? "such " : "");
  }
  for (const Unit& unit : released) {
    invocation.report(fmt::format("Released {} from {}", describe(unit), name));
  }
  return Json{{"id", host_id(host.client_id)}, {"released", released.size()}};
}

InvalidationScope read_scope(CatalogTables& catalog, const std::string& text) {
  JsonMembers body(text, "the request");
  InvalidationScope scope{.project = body.whole("project", 1, std::numeric_limits<int>::max()),
                          .dry_run = body.flag("dry_run").value_or(false)};
  if (const std::optional<std::string> since = body.text("since")) {
    const std::optional<WallTime> time =
        parse_iso(since->find('T') == std::string::npos ? *since + "T00:00:00Z" : *since);
    if (!time) {
      throw UsageError(
          "--since must be a day or a time in UTC, as in 2027-01-31 or 2027-01-31T12:00:00Z, not '{}'",
          printable(*since, 40));
    }
    scope.since = *time;
  }
  body.finish();
  if (scope.project) {
    catalog.required_project(*scope.project);
  }
  return scope;
}

Outcome post_invalidation(const Invocation& invocation) {
  Site& site = invocation.site;
  const InvalidationScope scope = read_scope(site.database.catalog, invocation.call.body);
  const Host host = find_host(site.database.hosts, invocation.ids[0]);
  const Invalidated tally = invalidate_host(site.database, site.store, host.client_id, scope, invocation.now);
  invocation.report(fmt::format(
      "{} from {}: {} results with {} points, and {} of other hosts that were built on them. Clones that go "
      "back: {}. "
      "Runs withdrawn: {}",
      scope.dry_run ? "This would take back" : "Taken back", describe_host(host.user, host.client_id),
      tally.results, tally.credit, tally.later_results, tally.clones, tally.runs));
  if (!host.banned && !scope.dry_run) {
    invocation.report("Warning: that host is not banned, so it may get the same units again");
  }
  return Json{{"results", tally.results},
              {"credit", tally.credit},
              {"later_results", tally.later_results},
              {"clones", tally.clones},
              {"runs", tally.runs}};
}

constexpr std::array<Operation, 4> kHostOperations{{
    {"GET", "/hosts", "format", get_hosts},
    {"PATCH", "/hosts/*", "", patch_host},
    {"POST", "/hosts/*/release", "", post_release},
    {"POST", "/hosts/*/invalidate", "", post_invalidation},
}};

}  // namespace

std::span<const Operation> host_operations() {
  return kHostOperations;
}

}  // namespace pleat::server
