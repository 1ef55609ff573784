// The rules: a client gets the first project, in the order of rank_projects(), that has a unit for it, whose
// requirements it meets and which it should finish within the timeout; failing that, within the deadline. A
// host goes back to a unit that it has failed only when there is no other, and only a few times. Within a
// project, spot checks go out before units.
#include "dispatch.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/server/api/address.h"

#include "attempts.h"
#include "matching.h"
#include "trust/spot_check.h"

namespace pleat::server {
namespace {

using coreapi::Misfit;
using protocol::Exchange;

/// Long enough to fetch and test a large core on a slow line.
constexpr std::chrono::hours kAssignmentLifetime{24};
constexpr const char* kReplayed = "this request has already had its unit, so it is a replay";

void require_valid_certificates(const ServerKeys& keys, WallTime now) {
  if (now < keys.not_before || now >= keys.not_after) {
    throw Unavailable(fmt::format("the server's certificates are valid from {} to {}, but its clock says {}",
                                  format_iso(keys.not_before), format_iso(keys.not_after), format_iso(now)),
                      "Ask the lab to run pleat-server renew");
  }
}

void require_welcome(const std::optional<Host>& host, WallTime now) {
  if (host && host->banned) {
    throw Unavailable(fmt::format("the lab has banned this host, {}", host_id(host->client_id)),
                      "Ask the lab why", std::chrono::hours(1));
  }
  if (!host || host->strikes() < kFailingStreak || now >= host->rests_until) {
    return;
  }
  const Duration wait = host->rests_until - now;
  if (host->streak >= kFailingStreak) {
    throw Unavailable(fmt::format("this host has failed {} units in a row, so it gets its next in {}",
                                  host->streak, format_duration(wait)),
                      "Run pleatctl doctor, and undo any overclock", wait);
  }
  throw Unavailable(
      fmt::format("this host has given back {} units in a row unfolded, so it gets its next in {}",
                  host->dump_streak, format_duration(wait)),
      "Look in the log for why they were given back", wait);
}

bool can_check(const CoreRecord& core) {
  return std::ranges::count(features_of(core), coreapi::kEnergiesFeature) > 0 &&
         unread_by(core, {.xml = spot_check_terms()}).empty();
}

/// An empty one if the lab no longer has it.
const CoreRecord& assigned_core(const Catalog& catalog, const protocol::Assignment& assignment) {
  static const CoreRecord kUnknown;
  const auto core = std::ranges::find(catalog.cores, assignment.core.sha256, &CoreRecord::sha256);
  return core != catalog.cores.end() ? *core : kUnknown;
}

std::optional<Avoid> avoiding(const std::optional<Host>& host, int times) {
  return host ? std::optional(Avoid{host->client_id, times}) : std::nullopt;
}

struct Match {
  const Project* project;
  CoreChoice choice;
  std::optional<std::chrono::seconds> estimate;
  /// The estimate with the slot's hours off; 0 without one.
  std::chrono::seconds turnaround;
};

/// A project may need less than its core.xml asks for, as those of version 0.1.0 do by default. A card
/// without 64-bit numbers could still only hand its units back.
Project with_needs_of_inputs(RunCache& runs, Project project, const protocol::Request& request) {
  if (project.needs.precision == Precision::kSingle &&
      !std::ranges::all_of(request.gpus, has_double_precision) &&
      runs.facts(project.id, project.largest_run)->settings.precision != "single") {
    project.needs.precision = Precision::kMixed;
  }
  return project;
}

std::variant<Match, Misfit> match(CreditTable& credits, RunCache& runs, const Catalog& catalog,
                                  const Project& project, const protocol::Request& request, WallTime now) {
  if (std::ranges::count(request.excluded_projects, project.id) > 0) {
    return Misfit{"the server has no work but for projects that this slot excludes",
                  "Wait, or change exclude-projects"};
  }
  std::variant<CoreChoice, Misfit> fit =
      fit_project(with_needs_of_inputs(runs, project, request), catalog.cores, request);
  if (const auto* misfit = std::get_if<Misfit>(&fit)) {
    return *misfit;
  }
  Match found{&project, std::get<CoreChoice>(std::move(fit)), {}, {}};
  std::vector<Contribution> history =
      credits.of(request.client_id, device_name(found.choice.gpu, request.cpu.count));
  // One that was dated by a clock that was ahead would not grow old.
  std::erase_if(history, [&](const Contribution& entry) { return entry.time > now + kClockSlack; });
  if (!history.empty()) {
    found.estimate = estimate_time(history, project.id, runs.facts(project.id, project.largest_run)->work(),
                                   request.usage_percent, now);
  }
  found.turnaround =
      found.estimate.value_or(std::chrono::seconds()) * protocol::kHoursPerWeek / request.hours_per_week;
  if (found.turnaround > project.deadline) {
    return Misfit{
        fmt::format("at this slot's measured speed, {}% usage and {} hours a week, a unit of project {} "
                    "would take {}, and its deadline is {}",
                    request.usage_percent, request.hours_per_week, project.id,
                    format_duration(found.turnaround), format_duration(project.deadline)),
        "Give it more hours or a higher usage, or wait for a project with smaller units"};
  }
  return found;
}

bool has_check(CheckTable& checks, const Catalog& catalog, const Project& project,
               const protocol::Request& request, WallTime now) {
  if (project.spot_check_percent == 0 || !checks.has_work(project.id, request.client_id, now)) {
    return false;
  }
  const std::variant<CoreChoice, Misfit> fit = fit_project(project, catalog.cores, request);
  return std::holds_alternative<CoreChoice>(fit) && can_check(std::get<CoreChoice>(fit).core);
}

Match choose_project(Database& database, RunCache& runs, const Catalog& catalog, const Exchange& exchange,
                     const std::optional<Host>& host, WallTime now) {
  const protocol::Request& request = exchange.request();
  std::optional<Match> slow;
  std::optional<Misfit> misfit;
  for (const Project* project : rank_projects(catalog.projects, request, exchange.unit_id())) {
    const Work work = database.units.work_in(project->id, now, avoiding(host, project->max_failures));
    if (work != Work::kSome && !has_check(database.checks, catalog, *project, request, now)) {
      if (work == Work::kOnlyAvoided && !misfit) {
        misfit = {fmt::format("the units left in project {} have failed on this host, and wait for another",
                              project->id),
                  "Wait, or ask the lab to run pleat-server retry"};
      }
      continue;
    }
    std::variant<Match, Misfit> outcome = match(database.credits, runs, catalog, *project, request, now);
    if (const auto* found = std::get_if<Match>(&outcome); found == nullptr) {
      misfit = misfit.value_or(std::get<Misfit>(outcome));
    } else if (found->turnaround <= project->timeout) {
      return *found;
    } else if (!slow) {
      slow = *found;
    }
  }
  if (slow) {
    return *slow;
  }
  if (const auto core = choose_core(catalog.cores, request); std::holds_alternative<Misfit>(core)) {
    misfit = std::get<Misfit>(core);
  }
  throw misfit ? Unavailable(misfit->reason, misfit->remedy)
               : Unavailable("the server has no work at the moment", "Wait for the lab to add more");
}

const Project& project_of(const Catalog& catalog, const protocol::Assignment& assignment, WallTime now) {
  if (now > assignment.time + kAssignmentLifetime) {
    throw Unavailable("the assignment is too old", kAskAgain);
  }
  const Project* project = catalog.find(assignment.project);
  if (project == nullptr || project->state != ProjectState::kActive) {
    throw Unavailable(fmt::format("project {} is {}", assignment.project,
                                  project == nullptr ? "unknown" : kProjectStateNames.of(project->state)),
                      kAskAgain);
  }
  const CoreRecord& core = assigned_core(catalog, assignment);
  if (core.state == CoreState::kWithdrawn) {
    throw Unavailable(fmt::format("version {} of the core has been withdrawn", core.version), kAskAgain);
  }
  if (const std::string unread = unread_by(core, project->needs); !unread.empty()) {
    throw Unavailable(fmt::format("project {} now uses {}, which the core cannot read", project->id, unread),
                      kAskAgain);
  }
  for (const std::string& feature : project->needs.features) {
    if (std::ranges::count(features_of(core), feature) == 0) {
      throw Unavailable(fmt::format("project {} now needs a core that has {}", project->id, feature),
                        kAskAgain);
    }
  }
  return *project;
}

/// Undoes the transaction.
struct AlreadyClaimed : std::exception {};

/// Makes a check or a unit the attempt's, and fills in its recipe.
Unit take_work(Database& database, const Project& project, const CoreRecord& core,
               const std::optional<Host>& host, WallTime until, Attempt& attempt) {
  const std::optional<Check> check = project.spot_check_percent > 0 && can_check(core)
                                         ? database.checks.take(project.id, attempt, until)
                                         : std::nullopt;
  std::optional<Unit> unit = check ? database.units.get(check->unit)
                                   : database.units.take(project.id, attempt, until, avoiding(host, 1));
  if (!unit && host) {
    unit = database.units.take(project.id, attempt, until, avoiding(host, project.max_failures));
  }
  if (!unit) {
    throw Unavailable(fmt::format("project {} has no work left", project.id), kAskAgain);
  }
  attempt.unit = unit->id;
  attempt.recipe = recipe_for(project, *unit, features_of(core));
  attempt.recipe.is_check = check.has_value();
  return *std::move(unit);
}

/// Nothing if another server has just claimed a unit for the same request.
std::optional<Holding> claim_unit(Database& database, const Catalog& catalog, const Exchange& exchange,
                                  const std::string& address, WallTime now) {
  const protocol::Assignment& assignment = exchange.assignment().value();
  const Project& project = project_of(catalog, assignment, now);
  const CoreRecord& core = assigned_core(catalog, assignment);
  Attempt attempt = attempt_for(exchange, now);
  attempt.address = address;
  const std::optional<Host> host = database.hosts.find(attempt.client_id);
  std::optional<Unit> unit;
  const auto take = [&] {
    unit = take_work(database, project, core, host, now + assignment.timeout, attempt);
    if (!database.attempts.add(attempt)) {
      throw AlreadyClaimed();
    }
    if (!host) {
      database.hosts.add({attempt.client_id, attempt.user});
    } else if (host->banned || host->strikes() >= kFailingStreak || host->user != attempt.user) {
      Host latest = database.hosts.find(attempt.client_id, Read::kForUpdate).value();
      require_welcome(latest, now);
      latest.user = attempt.user;
      latest.rests_until = now + rest_after(latest.strikes());
      database.hosts.save(latest);
    }
  };
  try {
    database.transaction(take);
  } catch (const AlreadyClaimed&) {
    return std::nullopt;
  }
  return Holding{std::move(attempt), *std::move(unit)};
}

/// The claim that this very request and assignment have made before, if any.
std::optional<Holding> earlier_claim(Database& database, const Exchange& exchange, WallTime now) {
  std::optional<Holding> earlier = database.attempts.holding(exchange.unit_id());
  if (!earlier) {
    return std::nullopt;
  }
  const Attempt& attempt = earlier->attempt;
  if (attempt.closed || now > attempt.expires ||
      attempt.assignment_sha256 != crypto::sha256(exchange.assignment_json())) {
    throw Unavailable(kReplayed, kAskAgain);
  }
  if (attempt.sha256.empty()) {
    // The client has had nothing to fold yet, so its time starts now.
    database.transaction([&] {
      if (Unit unit = database.units.get(attempt.unit, Read::kForUpdate); unit.holder == attempt.id) {
        unit.reissue_at = now + exchange.assignment()->timeout;
        database.units.update(unit);
      }
    });
  }
  return earlier;
}

}  // namespace

void Dispatcher::require_room(const std::string& client_id, const Claimant& claimant, WallTime now) {
  const auto& [address, per_host, per_address] = claimant;
  if (per_host > 0 && database_.attempts.count_open(client_id, now) >= per_host) {
    throw Unavailable(fmt::format("this host already has the {} units that one may hold", per_host),
                      "Return or dump some of them");
  }
  if (per_address > 0 && database_.attempts.count_open_at(address, now) >= per_address) {
    throw Unavailable(
        fmt::format("the hosts at this address already have the {} units that they may hold", per_address),
        "Wait, or ask the lab to raise --units-per-address");
  }
}

Exchange Dispatcher::assign(const Exchange& exchange, const Claimant& claimant, const ServerKeys& keys,
                            WallTime now) {
  require_valid_certificates(keys, now);
  const protocol::Request& request = exchange.request();
  if (database_.attempts.find(exchange.unit_id())) {
    throw Unavailable(kReplayed, "Sign a new request");
  }
  const std::optional<Host> host = database_.hosts.find(request.client_id);
  require_welcome(host, now);
  require_room(request.client_id, claimant, now);
  const std::shared_ptr<const Catalog> catalog = offered_.of(database_.catalog.current(), keys);
  const Match found = choose_project(database_, runs_, *catalog, exchange, host, now);
  const Project& project = *found.project;
  const auto& [core, gpu] = found.choice;
  const std::string& url = catalog->site.addresses.url;
  const int cpus = gpu ? std::min(request.cpu.count, 1) : request.cpu.count;
  return protocol::sign_assignment(exchange,
                                   {.time = now,
                                    .ws = parse_url(url).host,
                                    .ws_url = url,
                                    .project = project.id,
                                    .deadline = project.deadline,
                                    .timeout = project.timeout,
                                    .credit = project.credit,
                                    .cpus = cpus,
                                    .min_cpus = std::min(cpus, 1),
                                    .max_cpus = cpus,
                                    .gpus = gpu ? std::vector{*gpu} : std::vector<std::string>(),
                                    .core = {core.type, url + "/" + core.key, core.sha256},
                                    .share_gpu = project.share_gpu,
                                    .estimate = found.estimate,
                                    .key_statement = keys.statement ? keys.statement->keys.version : 0,
                                    .title = project.title,
                                    .description = project.description,
                                    .cause = project.cause,
                                    .max_bonus = kMaxBonus},
                                   keys.assignment);
}

Issued Dispatcher::issue(const Exchange& exchange, const Claimant& claimant, const ServerKeys& keys,
                         WallTime now) {
  require_valid_certificates(keys, now);
  const protocol::Assignment& assignment = exchange.assignment().value();
  const std::string& client_id = exchange.request().client_id;
  const io::FileLock lock = store_.lock(exchange.unit_id());
  const std::shared_ptr<const Catalog> catalog = offered_.of(database_.catalog.current(), keys);
  std::optional<Holding> claim = earlier_claim(database_, exchange, now);
  if (!claim) {
    require_room(client_id, claimant, now);
    claim = claim_unit(database_, *catalog, exchange, claimant.address, now);
  }
  if (!claim) {
    claim = earlier_claim(database_, exchange, now);
  }
  if (!claim) {
    throw Unavailable("the unit changed while it was being packed", kAskAgain);
  }
  const Unit& unit = claim->unit;
  const Attempt attempt =
      claim->attempt.sha256.empty() ? complete_claim(database_, packer_, *claim, keys) : claim->attempt;
  // A repeat after a renewal is signed by a key that may be younger than the attempt.
  protocol::Work work{.time = std::max(attempt.issued, keys.not_before),
                      .cs_urls = catalog->site.addresses.collection_urls,
                      .run = unit.run,
                      .clone = unit.clone,
                      .gen = unit.gen,
                      .sha256 = attempt.sha256,
                      .size = attempt.size,
                      .estimate = attempt.recipe.is_check ? std::nullopt : assignment.estimate};
  work.simulated_fs = attempt.recipe.is_check ? 0 : runs_.facts(unit.project, unit.run)->simulated_fs();
  work.is_check = attempt.recipe.is_check;
  work.seal = attempt.recipe.signature;
  for (const std::string& url : work.cs_urls) {
    work.cs.push_back(parse_url(url).host);
  }
  return {protocol::sign_work(exchange, work, keys.work), attempt};
}

}  // namespace pleat::server
