// The rules: a client gets the first project, in the order of rank_projects(), that has a unit for it, whose
// requirements it meets and which it should finish within the timeout; failing that, within the deadline. A
// host goes back to a unit that it has failed only when there is no other, and only a few times.
#include "pleat/server/dispatch.h"

#include <algorithm>

#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"

#include "matching.h"
#include "transfers.h"

namespace pleat::server {
namespace {

using coreapi::Misfit;
using protocol::Exchange;

/// Long enough to fetch and test a large core on a slow line.
constexpr std::chrono::hours kAssignmentLifetime{24};
/// If the server dies while it builds a payload and the client never asks again, the unit waits only this
/// long.
constexpr std::chrono::seconds kBuildLease{600};
constexpr const char* kAskAgain = "Ask for a new assignment";
constexpr const char* kReplayed = "this request has already had its unit, so it is a replay";

void require_valid_certificates(const ServerKeys& keys, WallTime now) {
  if (now < keys.not_before || now >= keys.not_after) {
    throw Unavailable(fmt::format("the server's certificates are valid from {} to {}, but its clock says {}",
                                  format_iso(keys.not_before), format_iso(keys.not_after), format_iso(now)),
                      "Ask the project to run pleat-server renew");
  }
}

void require_rested(const std::optional<Host>& host, WallTime now) {
  if (host && host->streak >= kFailingStreak && now < host->rests_until) {
    throw Unavailable(fmt::format("this host has failed {} units in a row, so it gets its next in {}",
                                  host->streak, format_duration(host->rests_until - now)),
                      "Run pleatctl doctor, and undo any overclock", host->rests_until - now);
  }
}

void require_room(Site& site, const std::string& client_id, const DispatchLimits& limits, WallTime now) {
  if (limits.units_per_host > 0 && site.database.count_held(client_id, now) >= limits.units_per_host) {
    throw Unavailable(
        fmt::format("this host already has the {} units that one may hold", limits.units_per_host),
        "Return or dump some of them");
  }
}

std::optional<Unit> next_unit_for(Site& site, const Project& project, const std::optional<Host>& host,
                                  WallTime now, Read read) {
  if (!host) {
    return site.database.next_unit(project.id, now, read);
  }
  std::optional<Unit> fresh = site.database.next_unit(project.id, now, read, Avoid{host->client_id, 1});
  return fresh ? fresh
               : site.database.next_unit(project.id, now, read, Avoid{host->client_id, project.max_failures});
}

struct Match {
  const Project* project;
  CoreChoice choice;
  std::optional<std::chrono::seconds> estimate;
  /// The estimate with the slot's hours off; 0 without one.
  std::chrono::seconds turnaround;
};

std::variant<Match, Misfit> match(Site& site, const Catalog& catalog, const Project& project,
                                  const protocol::Request& request, WallTime now) {
  if (std::ranges::count(request.excluded_projects, project.id) > 0) {
    return Misfit{"the server has no work but for projects that this slot excludes",
                  "Wait, or change exclude-projects"};
  }
  std::variant<CoreChoice, Misfit> fit = fit_project(project, catalog.cores, request);
  if (const auto* misfit = std::get_if<Misfit>(&fit)) {
    return *misfit;
  }
  Match found{&project, std::get<CoreChoice>(std::move(fit)), {}, {}};
  const std::vector<Contribution> history =
      site.database.contributions(request.client_id, device_name(found.choice.gpu, request.cpu.count));
  if (!history.empty()) {
    found.estimate =
        estimate_time(history, project.id, site.run_facts(project.id, project.largest_run)->work(),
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

Match choose_project(Site& site, const Catalog& catalog, const Exchange& exchange,
                     const std::optional<Host>& host, WallTime now) {
  const protocol::Request& request = exchange.request();
  std::optional<Match> slow;
  std::optional<Misfit> misfit;
  for (const Project* project : rank_projects(catalog.projects, request, exchange.unit_id())) {
    if (!next_unit_for(site, *project, host, now, Read::kPlain)) {
      if (host && !misfit && site.database.next_unit(project->id, now)) {
        misfit = {fmt::format("the units left in project {} have failed on this host, and wait for another",
                              project->id),
                  "Wait, or ask the project to run pleat-server retry"};
      }
      continue;
    }
    std::variant<Match, Misfit> outcome = match(site, catalog, *project, request, now);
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
               : Unavailable("the server has no work at the moment", "Wait for the project to add more");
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
  if (const auto core = std::ranges::find(catalog.cores, assignment.core.sha256, &CoreRecord::sha256);
      core != catalog.cores.end() && core->state == CoreState::kWithdrawn) {
    throw Unavailable(fmt::format("version {} of the core has been withdrawn", core->version), kAskAgain);
  }
  return *project;
}

struct Claim {
  Attempt attempt;
  Unit unit;
};

/// Nothing if another server has just claimed a unit for the same request.
std::optional<Claim> claim_unit(Site& site, const Project& project, const Exchange& exchange, WallTime now) {
  const protocol::Assignment& assignment = exchange.assignment().value();
  const protocol::Request& request = exchange.request();
  Attempt attempt{
      .id = exchange.unit_id(),
      .assignment_sha256 = crypto::sha256(exchange.assignment_json()),
      .client_id = request.client_id,
      .user = printable(request.user, 100),
      .team = request.team,
      .issued = now,
      .expires = now + assignment.deadline,
      .device = device_name(assignment.gpus.empty() ? std::nullopt : std::optional(assignment.gpus.front()),
                            request.cpu.count),
      .usage_percent = request.usage_percent};
  std::optional<Claim> claim;
  const auto take = [&] {
    std::optional<Host> host = site.database.host(request.client_id);
    std::optional<Unit> unit = next_unit_for(site, project, host, now, Read::kForUpdate);
    if (!unit) {
      throw Unavailable(fmt::format("project {} has no work left", project.id), kAskAgain);
    }
    attempt.unit = unit->id;
    // After a failure the seed changes, so that the next client does not walk into the same blow-up.
    attempt.recipe = {hash_to_number(fmt::format("{} {} {}", project.salt, describe(*unit), unit->failures)),
                      unit->resume_key};
    if (!site.database.add_attempt(attempt)) {
      return;
    }
    if (host && host->streak >= kFailingStreak) {
      host = site.database.host(request.client_id, Read::kForUpdate);
      require_rested(host, now);
      host->rests_until = now + rest_after(host->streak);
      site.database.save_host(*host);
    }
    unit->state = UnitState::kRunning;
    unit->holder = attempt.id;
    unit->reissue_at = now + kBuildLease;
    site.database.update_unit(*unit);
    claim = {attempt, *unit};
  };
  // Nobody hears of the claim before complete_claim() has made it durable.
  site.database.transaction(take, Transaction::kQuick);
  return claim;
}

/// Builds the payload and starts the unit's timeout. If that fails, the unit goes back.
Attempt complete_claim(Site& site, const Claim& claim, const ServerKeys& keys, WallTime reissue_at) {
  Attempt attempt = claim.attempt;
  std::exception_ptr failure;
  try {
    pack_download(site, claim.unit, keys, attempt);
  } catch (...) {
    failure = std::current_exception();
  }
  std::optional<Attempt> settled;
  site.database.transaction([&] {
    settled = site.database.attempt(attempt.id, Read::kForUpdate);
    if (!settled || !settled->sha256.empty()) {
      // Another server has answered a repeat of this request.
      return;
    }
    Unit unit = site.database.unit(attempt.unit, Read::kForUpdate);
    const bool held = unit.holder == attempt.id;
    // A late upload may have replaced the checkpoint, and removed its files while they were being packed.
    const bool sound = !failure && held && settled->issued == attempt.issued &&
                       (attempt.recipe.resume_key.empty() || unit.resume_key == attempt.recipe.resume_key);
    if (held) {
      unit.state = sound ? UnitState::kRunning : UnitState::kWaiting;
      unit.reissue_at = reissue_at;
      site.database.update_unit(unit);
    }
    sound ? site.database.update_attempt(attempt) : site.database.remove_attempt(attempt.id);
    settled = sound ? std::optional(attempt) : std::nullopt;
  });
  if (!settled || settled->sha256 != attempt.sha256) {
    discard_download(site, attempt);
  }
  if (!settled && failure) {
    std::rethrow_exception(failure);
  }
  if (!settled || settled->unit != attempt.unit) {
    throw Unavailable("the unit changed while it was being packed", kAskAgain);
  }
  log::info("Sent {} to {}{}", describe(claim.unit), attempt.user,
            claim.unit.resume_step > 0 ? fmt::format(", to go on from step {}", claim.unit.resume_step) : "");
  return *settled;
}

/// The claim that this very request and assignment have made before, if any.
std::optional<Claim> earlier_claim(Site& site, const Exchange& exchange, WallTime now) {
  const std::optional<Attempt> earlier = site.database.attempt(exchange.unit_id());
  if (!earlier) {
    return std::nullopt;
  }
  if (earlier->closed || now > earlier->expires ||
      earlier->assignment_sha256 != crypto::sha256(exchange.assignment_json())) {
    throw Unavailable(kReplayed, kAskAgain);
  }
  return Claim{*earlier, site.database.unit(earlier->unit)};
}

}  // namespace

std::string describe(const Unit& unit) {
  return fmt::format("project {} (run {}, clone {}, gen {})", unit.project, unit.run, unit.clone, unit.gen);
}

unitfile::Coordinates coordinates_of(const Unit& unit) {
  return {static_cast<std::uint32_t>(unit.project), static_cast<std::uint32_t>(unit.run),
          static_cast<std::uint32_t>(unit.clone), static_cast<std::uint32_t>(unit.gen)};
}

Exchange assign(Site& site, const Exchange& exchange, const DispatchLimits& limits, WallTime now) {
  const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
  require_valid_certificates(*keys, now);
  const protocol::Request& request = exchange.request();
  if (site.database.attempt(exchange.unit_id())) {
    throw Unavailable(kReplayed, "Sign a new request");
  }
  const std::optional<Host> host = site.database.host(request.client_id);
  require_rested(host, now);
  require_room(site, request.client_id, limits, now);
  const std::shared_ptr<const Catalog> catalog = site.database.catalog();
  const Match found = choose_project(site, *catalog, exchange, host, now);
  const Project& project = *found.project;
  const auto& [core, gpu] = found.choice;
  const std::string& url = catalog->site.addresses.url;
  const int cpus = gpu ? std::min(request.cpu.count, 1) : request.cpu.count;
  return protocol::sign_assignment(exchange,
                                   {.time = now,
                                    .ws = parse_url(url).endpoint.host,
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
                                    .title = project.title,
                                    .description = project.description,
                                    .cause = project.cause},
                                   keys->assignment);
}

Issued issue(Site& site, const Exchange& exchange, const DispatchLimits& limits, WallTime now) {
  const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
  require_valid_certificates(*keys, now);
  const protocol::Assignment& assignment = exchange.assignment().value();
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  const std::shared_ptr<const Catalog> catalog = site.database.catalog();
  std::optional<Claim> claim = earlier_claim(site, exchange, now);
  if (!claim) {
    require_room(site, exchange.request().client_id, limits, now);
    claim = claim_unit(site, project_of(*catalog, assignment, now), exchange, now);
  }
  if (!claim) {
    claim = earlier_claim(site, exchange, now);
  }
  if (!claim) {
    throw Unavailable("the unit changed while it was being packed", kAskAgain);
  }
  const Unit& unit = claim->unit;
  const Attempt attempt = claim->attempt.sha256.empty()
                              ? complete_claim(site, *claim, *keys, now + assignment.timeout)
                              : claim->attempt;
  // A repeat after a renewal is signed by a key that may be younger than the attempt.
  protocol::Work work{.time = std::max(attempt.issued, keys->not_before),
                      .cs_urls = catalog->site.addresses.collection_urls,
                      .run = unit.run,
                      .clone = unit.clone,
                      .gen = unit.gen,
                      .sha256 = attempt.sha256,
                      .size = attempt.size,
                      .estimate = assignment.estimate};
  for (const std::string& url : work.cs_urls) {
    work.cs.push_back(parse_url(url).endpoint.host);
  }
  return {protocol::sign_work(exchange, work, keys->work), attempt};
}

}  // namespace pleat::server
