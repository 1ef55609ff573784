#include "record_json.h"

#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "dispatch/attempts.h"
#include "dispatch/matching.h"

namespace pleat::server {
namespace {

Json provenance_json(const Provenance& made) {
  return {{"finished", format_iso(made.time)},
          {"host", host_id(made.client_id)},
          {"user", made.donor},
          {"team", made.team},
          {"credit", made.credit},
          {"core", made.core},
          {"platform", made.platform},
          {"device", made.device},
          {"precision", made.precision},
          {"ns_per_day", made.ns_per_day}};
}

Provenance provenance_from_json(const Json& json) {
  return {parse_iso(json.at("finished").get<std::string>()).value_or(WallTime()),
          json.at("user"),
          json.at("team"),
          json.at("credit"),
          json.at("core"),
          json.at("platform"),
          json.at("device"),
          json.at("precision"),
          json.at("ns_per_day"),
          from_hex(json.at("host").get<std::string>()).value_or("")};
}

Json joined(Json first, const Json& second) {
  first.update(second);
  return first;
}

Json parent_json(const Parent& parent) {
  if (parent.project == 0) {
    return nullptr;
  }
  return {{"project", parent.project},
          {"run", parent.run},
          {"clone", parent.clone},
          {"gen", parent.gen},
          {"frame", parent.frame < 0 ? Json() : Json(parent.frame)},
          {"result", result_name(parent.result_key)}};
}

}  // namespace

Json project_json(Database& database, const Project& project, WallTime now) {
  const UnitCounts counts = database.units.count(project.id, now);
  const StorageUse storage = database.storage.use(project.id, now);
  return {{"id", project.id},
          {"waiting", counts.waiting},
          {"running", counts.running},
          {"done", counts.done},
          {"failed", counts.failed},
          {"stopped", counts.stopped},
          {"planned", project.planned_units},
          {"invalidated", database.invalidations.count(project.id)},
          {"stored_bytes", storage.bytes},
          {"stored_bytes_last_day", storage.last_day_bytes},
          {"state", kProjectStateNames.of(project.state)},
          {"runs", project.runs},
          {"clones", project.clones},
          {"gens", project.gens},
          {"title", project.title},
          {"description", project.description},
          {"cause", project.cause},
          {"timeout", project.timeout.count()},
          {"deadline", project.deadline.count()},
          {"credit", project.credit},
          {"max_failures", project.max_failures},
          {"weight", project.weight},
          {"platforms", project.needs.platforms},
          {"precision", kPrecisionNames.of(project.needs.precision)},
          {"min_memory", project.needs.memory_mib},
          {"min_gpu_memory", project.needs.gpu_memory_mib},
          {"beta", project.beta},
          {"has_key", project.key != 0},
          {"share_gpu", project.share_gpu},
          {"spot_checks", project.spot_check_percent}};
}

Json origin_json(const Run& run) {
  return {{"project", run.project},
          {"run", run.run},
          {"name", run.name},
          {"metadata", run.metadata.empty() ? Json() : Json::parse(run.metadata)},
          {"parent", parent_json(run.parent)},
          {"atoms", run.atoms}};
}

Json run_json(const Run& run) {
  return joined(origin_json(run), {{"clone_count", run.clones}, {"withdrawn", run.withdrawn}});
}

Run run_from_json(const Json& json) {
  Run run{.project = json.at("project"),
          .run = json.at("run"),
          .atoms = json.at("atoms"),
          .name = json.at("name"),
          .metadata = json.at("metadata").is_null() ? "" : dump_json(json.at("metadata")),
          .clones = json.at("clone_count"),
          .withdrawn = json.at("withdrawn")};
  if (const Json& parent = json.at("parent"); !parent.is_null()) {
    run.parent = {parent.at("project"),
                  parent.at("run"),
                  parent.at("clone"),
                  parent.at("gen"),
                  parent.at("frame").is_null() ? -1 : parent.at("frame").get<std::int64_t>(),
                  parent.at("result")};
  }
  return run;
}

int finished_gens(const CloneProgress& progress) {
  return progress.latest.gen + (progress.latest.state == UnitState::kDone ? 1 : 0);
}

std::string_view clone_state(const CloneProgress& progress, WallTime now) {
  const Unit& unit = progress.latest;
  if (unit.state == UnitState::kDone) {
    return "finished";
  }
  if (unit.state == UnitState::kFailed || (unit.state == UnitState::kRunning && now < unit.reissue_at)) {
    return kUnitStateNames.of(unit.state);
  }
  return unit.stopped ? "stopped" : "waiting";
}

Json clone_json(const CloneProgress& progress, WallTime now) {
  const Unit& unit = progress.latest;
  const Steering& steering = progress.clone.steering;
  return {{"clone", unit.clone},
          {"state", clone_state(progress, now)},
          {"done", finished_gens(progress)},
          {"gens", steering.gens},
          {"priority", steering.priority},
          {"stopped", steering.stopped},
          {"latest", result_name(unit.state == UnitState::kDone ? unit.result_key : unit.start_key)}};
}

Json history_json(const CloneHistory& history) {
  Json results = Json::array();
  for (const Unit& unit : history.done) {
    results.push_back(
        joined({{"gen", unit.gen}, {"result", result_name(unit.result_key)}}, provenance_json(unit.made)));
  }
  Json legs = Json::array();
  for (const Leg& leg : history.legs) {
    legs.push_back(joined(
        {{"result", result_name(leg.key)}, {"after", result_name(leg.previous_key)}, {"last_step", leg.step}},
        provenance_json(leg.made)));
  }
  return {{"gens", history.gens},
          {"results", results},
          {"pending", history.pending ? Json(kUnitStateNames.of(history.pending->state)) : Json()},
          {"legs", legs},
          {"invalidated", history.invalidated}};
}

CloneHistory history_from_json(const Json& json, const Unit& clone) {
  CloneHistory history{.gens = json.at("gens"), .invalidated = json.at("invalidated")};
  Unit unit = clone;
  for (const Json& result : json.at("results")) {
    Unit& done = history.done.emplace_back(unit);
    done.state = UnitState::kDone;
    done.result_key = result.at("result");
    done.made = provenance_from_json(result);
    ++unit.gen;
  }
  if (!json.at("pending").is_null()) {
    unit.state = kUnitStateNames.parse(json.at("pending").get<std::string>());
    history.pending = unit;
  }
  for (const Json& leg : json.at("legs")) {
    history.legs.push_back(
        {leg.at("result"), leg.at("after"), leg.at("last_step"), provenance_from_json(leg)});
  }
  return history;
}

std::string_view host_state(const Host& host, WallTime now) {
  return host.banned                                                  ? "banned"
         : host.strikes() >= kFailingStreak && now < host.rests_until ? "resting"
                                                                      : "active";
}

Json host_json(const HostSummary& summary, WallTime now) {
  const Host& host = summary.host;
  const Machine& machine = summary.machine;
  Json held = Json::array();
  for (const auto& [attempt, unit] : summary.held) {
    held.push_back({{"project", unit.project},
                    {"run", unit.run},
                    {"clone", unit.clone},
                    {"gen", unit.gen},
                    {"since", format_iso(attempt.issued)},
                    {"spot_check", attempt.recipe.is_check}});
  }
  return {{"id", host_id(host.client_id)},
          {"user", host.user},
          {"state", host_state(host, now)},
          {"results", summary.results},
          {"credit", summary.credit},
          {"failures", summary.failures},
          {"dumps", host.dumps},
          {"checks_passed", host.checks_passed},
          {"disputed", summary.disputed},
          {"name", machine.name},
          {"version", machine.version},
          {"devices", split(machine.devices, "\n")},
          {"address", machine.address},
          {"last_contact", machine.client_id.empty() ? Json() : Json(format_iso(machine.seen_at))},
          {"held", held}};
}

Json failure_json(const Failure& failure) {
  return {{"time", format_iso(failure.time)},
          {"run", failure.run},
          {"clone", failure.clone},
          {"gen", failure.gen},
          {"host", host_id(failure.client_id)},
          {"user", failure.user},
          {"reason", failure.reason}};
}

}  // namespace pleat::server
