#include "pleat/server/dispatch.h"

#include <algorithm>

#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/crypto/hash.h"
#include "pleat/server/cores.h"
#include "pleat/unitfile/result.h"

namespace pleat::server {
namespace {

/// Long enough to fetch and test a large core on a slow line.
constexpr std::chrono::hours kAssignmentLifetime{24};
/// If the server dies while it builds a payload and the client never asks again, the unit waits only this
/// long.
constexpr std::chrono::seconds kBuildLease{600};
constexpr const char* kAskAgain = "Ask for a new assignment";

std::uint64_t hash_to_number(std::string_view text) {
  std::uint64_t number = 0;
  for (const unsigned char byte : crypto::sha256(text).substr(0, sizeof number)) {
    number = number << 8 | byte;
  }
  return number;
}

/// Projects with work share the clients evenly.
Project choose_project(Site& site, const protocol::Exchange& exchange, WallTime now) {
  std::vector<Project> open;
  bool excluded = false;
  for (const Project& project : site.database.projects()) {
    if (!site.database.next_unit(project.id, now)) {
      continue;
    }
    if (std::ranges::count(exchange.request().excluded_projects, project.id) > 0) {
      excluded = true;
    } else {
      open.push_back(project);
    }
  }
  if (open.empty() && excluded) {
    throw Unavailable("the server has no work but for projects that this slot excludes",
                      "Wait, or change exclude-projects");
  }
  if (open.empty()) {
    throw Unavailable("the server has no work at the moment", "Wait for the project to add more");
  }
  return open[hash_to_number(exchange.unit_id()) % open.size()];
}

void require_valid_certificates(const ServerKeys& keys, WallTime now) {
  const crypto::Certificate& certificate = keys.unit.certificate;
  if (now < certificate.not_before() || now >= certificate.not_after()) {
    throw Unavailable(fmt::format("the server's certificates are valid from {} to {}, but its clock says {}",
                                  format_iso(certificate.not_before()), format_iso(certificate.not_after()),
                                  format_iso(now)),
                      "Ask the project to run pleat-server renew");
  }
}

Attempt claim_unit(Site& site, const protocol::Exchange& exchange, WallTime now) {
  const protocol::Assignment& assignment = exchange.assignment().value();
  const protocol::Request& request = exchange.request();
  if (now > assignment.time + kAssignmentLifetime) {
    throw Unavailable("the assignment is too old", kAskAgain);
  }
  Attempt attempt{.id = exchange.unit_id(),
                  .assignment_sha256 = crypto::sha256(exchange.assignment_json()),
                  .client_id = request.client_id,
                  .user = printable(request.user, 100),
                  .team = request.team,
                  .issued = now,
                  .expires = now + assignment.deadline};
  site.database.transaction([&] {
    std::optional<Unit> unit = site.database.next_unit(assignment.project, now);
    if (!unit) {
      throw Unavailable(fmt::format("project {} has no work left", assignment.project), kAskAgain);
    }
    unit->state = UnitState::kRunning;
    unit->holder = attempt.id;
    unit->reissue_at = now + kBuildLease;
    attempt.unit = unit->id;
    site.database.update_unit(*unit);
    site.database.save_attempt(attempt);
  });
  return attempt;
}

void build_payload(Site& site, const Unit& unit, const ServerKeys& keys, Attempt& attempt) {
  const Run run = site.database.run(unit.project, unit.run);
  unitfile::Inputs inputs = unitfile::find_inputs(site.store.locate(run.inputs_key));
  if (!unit.start_key.empty()) {
    inputs.state = site.store.locate(unit.start_key) / unitfile::kFinalStateFile;
  }
  // After a failure the seed changes, so that the next client does not walk into the same blow-up.
  const unitfile::UnitDescription description{
      {static_cast<std::uint32_t>(unit.project), static_cast<std::uint32_t>(unit.run),
       static_cast<std::uint32_t>(unit.clone), static_cast<std::uint32_t>(unit.gen)},
      attempt.issued,
      hash_to_number(fmt::format("{} {} {}", site.project(unit.project).salt, describe(unit), unit.failures)),
      unit.gen == 0 && run.temperature > 0 ? std::optional(run.temperature) : std::nullopt};

  const Scratch scratch = site.store.scratch();
  OutputFile file(scratch / "unit");
  unitfile::write_unit(
      file, description, inputs, keys.unit,
      unit.resume_key.empty() ? fs::path() : site.store.locate(unit.resume_key) / unitfile::kResumeFolder);
  if (site.database.unit(unit.id).resume_key != unit.resume_key) {
    // A late upload replaced the checkpoint, so its files were being removed while they were packed.
    throw Unavailable("the unit changed while it was being packed", kAskAgain);
  }
  file.sync();
  attempt.size = file.size();
  attempt.sha256 = crypto::sha256_file(file.path());
  site.store.put(download_key(attempt.id), file.path());
}

/// Builds the payload and starts the unit's timeout. If that fails, the unit goes back.
void complete_claim(Site& site, Attempt& attempt, const ServerKeys& keys, WallTime reissue_at) {
  const auto update_if_held = [&](UnitState state) {
    if (Unit unit = site.database.unit(attempt.unit); unit.holder == attempt.id) {
      unit.state = state;
      unit.reissue_at = reissue_at;
      site.database.update_unit(unit);
    }
  };
  const Unit unit = site.database.unit(attempt.unit);
  try {
    build_payload(site, unit, keys, attempt);
  } catch (...) {
    site.database.transaction([&] {
      update_if_held(UnitState::kWaiting);
      site.database.remove_attempt(attempt.id);
    });
    throw;
  }
  site.database.transaction([&] {
    update_if_held(UnitState::kRunning);
    site.database.save_attempt(attempt);
  });
  log::info("Sent {} to {}{}", describe(unit), attempt.user,
            unit.resume_step > 0 ? fmt::format(", to go on from step {}", unit.resume_step) : "");
}

}  // namespace

std::string describe(const Unit& unit) {
  return fmt::format("project {} (run {}, clone {}, gen {})", unit.project, unit.run, unit.clone, unit.gen);
}

protocol::Exchange assign(Site& site, const protocol::Exchange& exchange, WallTime now) {
  const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
  require_valid_certificates(*keys, now);
  const auto choice = choose_core(site.database.cores(), exchange.request());
  if (const auto* misfit = std::get_if<coreapi::Misfit>(&choice)) {
    throw Unavailable(misfit->reason, misfit->remedy);
  }
  const auto& [core, gpu] = std::get<CoreChoice>(choice);
  const Project project = choose_project(site, exchange, now);
  const std::string url = site.database.addresses().url;
  const int offered = exchange.request().cpu.count;
  const int cpus = gpu ? std::min(offered, 1) : offered;
  return protocol::sign_assignment(
      exchange,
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
       .share_gpu = fs::exists(site.store.locate(site.database.run(project.id, 0).inputs_key) / "share-gpu")},
      keys->assignment);
}

protocol::Exchange issue(Site& site, const protocol::Exchange& exchange, WallTime now) {
  const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
  require_valid_certificates(*keys, now);
  const UniqueFd lock = site.store.lock(exchange.unit_id());
  const std::optional<Attempt> earlier = site.database.attempt(exchange.unit_id());
  if (earlier && (earlier->closed || now > earlier->expires ||
                  earlier->assignment_sha256 != crypto::sha256(exchange.assignment_json()))) {
    throw Unavailable("this request has already had its unit", kAskAgain);
  }
  Attempt attempt = earlier ? *earlier : claim_unit(site, exchange, now);
  if (attempt.sha256.empty()) {
    complete_claim(site, attempt, *keys, now + exchange.assignment()->timeout);
  }

  const Unit unit = site.database.unit(attempt.unit);
  protocol::Work work{.time = attempt.issued,
                      .cs_urls = site.database.addresses().collection_urls,
                      .run = unit.run,
                      .clone = unit.clone,
                      .gen = unit.gen,
                      .sha256 = attempt.sha256,
                      .size = attempt.size};
  for (const std::string& url : work.cs_urls) {
    work.cs.push_back(parse_url(url).endpoint.host);
  }
  // A repeat after a renewal is signed by a key that may be younger than the attempt.
  work.time = std::max(work.time, keys->unit.certificate.not_before());
  return protocol::sign_work(exchange, work, keys->work);
}

void sweep(Site& site, WallTime now) {
  site.store.sweep_scratch();
  for (std::vector<std::string> ids; !(ids = site.database.unswept_attempts(now)).empty();) {
    for (const std::string& id : ids) {
      const UniqueFd lock = site.store.lock(id);
      site.store.discard(download_key(id));
      site.store.discard(upload_key(id));
    }
    site.database.transaction([&] {
      for (const std::string& id : ids) {
        site.database.mark_swept(id);
      }
    });
  }
}

}  // namespace pleat::server
