// The calls that add, change, steer and watch projects.
#include <limits>

#include "pleat/base/command_line.h"
#include "pleat/base/text.h"

#include "operation.h"
#include "projects/record_json.h"
#include "projects/renaming.h"
#include "projects/status.h"
#include "pruning/measuring.h"
#include "requests.h"
#include "uploaded_inputs.h"

namespace pleat::server {
namespace {

constexpr int kMostId = std::numeric_limits<int>::max();
constexpr const char* kRequest = "the request";

std::string size_of(const Project& project) {
  const bool is_even = project.planned_units == std::int64_t{project.runs} * project.clones * project.gens;
  return fmt::format(
      "{} units (runs: {}{})", project.planned_units, project.runs,
      is_even ? fmt::format(", clones: {}, generations: {}", project.clones, project.gens) : "");
}

/// Reads the rest of the body, and calls `add` once `spec` has its inputs. Messages name an uploaded file as
/// its sender does.
void with_inputs(const Invocation& invocation, JsonMembers& body, ProjectSpec& spec,
                 const std::function<void(const Report&)>& add) {
  const std::optional<std::string> listing = body.text("inputs");
  body.finish();
  if (!invocation.call.inputs.empty()) {
    spec.inputs = invocation.call.inputs;
    add(invocation.report);
    return;
  }
  if (!listing) {
    body.refuse("inputs", "the hash of an uploaded list of files");
  }
  spec.trial.in_sandbox = true;
  const Scratch scratch = invocation.site.store.scratch();
  renaming((scratch / "").string(), "", invocation.report, [&](const Report& as_sent) {
    assemble_inputs(invocation.site.store, *listing, scratch / "", spec);
    add(as_sent);
  });
}

Outcome get_status(const Invocation& invocation) {
  Site& site = invocation.site;
  measure_new_payloads(site.database, site.store, invocation.now);
  if (invocation.wants_text()) {
    return plain_text(status_text(site, invocation.now));
  }
  Json projects = Json::array();
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  for (const Project& project : catalog->projects) {
    projects.push_back(project_json(site.database, project, invocation.now));
  }
  return Json{{"projects", projects}};
}

Outcome post_project(const Invocation& invocation) {
  JsonMembers body(invocation.call.body, kRequest);
  ProjectSpec spec = read_run_options(body, invocation.find_gpus);
  read_terms(body, spec.terms);
  spec.trial.use_suggestions = body.flag("suggested").value_or(false);
  spec.id = body.whole("id", 1, kMostId).value_or(0);
  if (spec.id == 0) {
    body.refuse("id", "the project's number");
  }
  Project project;
  with_inputs(invocation, body, spec,
              [&](const Report& report) { project = add_project(invocation.site, spec, report); });
  invocation.report(fmt::format("Added project {}: {}", project.id, size_of(project)));
  return project_json(invocation.site.database, project, invocation.now);
}

Outcome get_project(const Invocation& invocation) {
  Json json = project_json(invocation.site.database, invocation.project(), invocation.now);
  json["identity"] = stored_results(invocation.site, invocation.id(0))->identity();
  return json;
}

Outcome patch_project(const Invocation& invocation) {
  JsonMembers body(invocation.call.body, kRequest);
  ProjectChange change{.clones = body.whole("clones"), .gens = body.whole("gens")};
  read_terms(body, change);
  if (const std::optional<std::string> state = body.text("state")) {
    change.state = kProjectStateNames.parse(one_of("state", *state, {"active", "paused", "retired"}));
  }
  body.finish();
  if (change == ProjectChange()) {
    throw UsageError("the request changes nothing. Give a member such as 'title' or 'state'");
  }
  Site& site = invocation.site;
  const Project project =
      change_project(site.database, site.runs, invocation.id(0), change, invocation.report);
  invocation.report(fmt::format("Project {} is {}: {}", project.id, kProjectStateNames.of(project.state),
                                size_of(project)));
  return project_json(site.database, project, invocation.now);
}

Outcome get_runs(const Invocation& invocation) {
  Database& database = invocation.site.database;
  const std::int64_t project = invocation.project().id;
  const Selection selection{invocation.text("run"), invocation.text("clone")};
  if (invocation.wants_text()) {
    return plain_text(runs_text(database, project, selection, invocation.now));
  }
  Json runs = Json::array();
  for (const ChosenRun& chosen : select_clones(database.runs.of(project), selection)) {
    Json& clones = runs.emplace_back(run_json(chosen.run))["clones"] = Json::array();
    for (const CloneProgress& progress : database.runs.progress(project, chosen.run.run)) {
      if (chosen.has(progress.clone.clone)) {
        clones.push_back(clone_json(progress, invocation.now));
      }
    }
  }
  return Json{{"runs", std::move(runs)}};
}

Outcome post_runs(const Invocation& invocation) {
  JsonMembers body(invocation.call.body, kRequest);
  ProjectSpec spec = read_run_options(body, invocation.find_gpus);
  spec.id = invocation.project().id;
  std::vector<Run> added;
  with_inputs(invocation, body, spec,
              [&](const Report& report) { added = add_runs(invocation.site, spec, report); });
  invocation.report(fmt::format("Added run{} to project {}, which now has {}",
                                added.size() == 1
                                    ? fmt::format(" {}", added.front().run)
                                    : fmt::format("s {} to {}", added.front().run, added.back().run),
                                spec.id, size_of(invocation.project())));
  Json runs = Json::array();
  for (const Run& run : added) {
    runs.push_back(run_json(run));
  }
  return Json{{"runs", std::move(runs)}};
}

Outcome patch_runs(const Invocation& invocation) {
  JsonMembers body(invocation.call.body, kRequest);
  const Selection selection{body.list("run"), body.list("clone")};
  const SteeringChange change = read_steering(body);
  body.finish();
  if (change == SteeringChange()) {
    throw UsageError("the request changes nothing. Give 'stopped', 'priority', 'gens' or 'clones'");
  }
  const std::int64_t clones = steer_clones(invocation.site.database, invocation.id(0), selection, change);
  const Project project = invocation.project();
  const char* done = change.stopped    ? (*change.stopped ? "stopped" : "resumed")
                     : change.priority ? "prioritised"
                                       : "extended";
  invocation.report(fmt::format("Clones {}: {}. Project {} is {}: {}", done, clones, project.id,
                                kProjectStateNames.of(project.state), size_of(project)));
  return Json{{"clones", clones}};
}

Outcome post_retry(const Invocation& invocation) {
  Database& database = invocation.site.database;
  int revived = 0;
  database.transaction([&] { revived = database.units.revive(invocation.project().id); });
  invocation.report(fmt::format("Failed units put back: {}", revived));
  return Json{{"units", revived}};
}

Outcome get_failures(const Invocation& invocation) {
  const std::int64_t project = invocation.project().id;
  const auto limit = static_cast<int>(invocation.number("last", 1, 1'000'000).value_or(100));
  if (invocation.wants_text()) {
    const std::string text = failures_text(invocation.site, project, limit);
    return plain_text(text.empty() ? "No unit has failed\n" : text);
  }
  Json failures = Json::array();
  for (const Failure& failure : invocation.site.database.hosts.failures(project, limit)) {
    failures.push_back(failure_json(failure));
  }
  return Json{{"failures", std::move(failures)}};
}

Outcome get_logs(const Invocation& invocation) {
  Site& site = invocation.site;
  const std::int64_t project = invocation.project().id;
  const UnitChoice choice{invocation.number("run", 0, kMostId), invocation.number("clone", 0, kMostId),
                          invocation.number("gen", 0, kMostId)};
  const bool of_unit = choice.run || choice.clone || choice.gen;
  const std::vector<Failure> found =
      of_unit ? site.database.hosts.failures_of_unit(choose_unit(*stored_results(site, project), choice).id)
              : site.database.hosts.failures(project, 1);
  if (found.empty()) {
    throw NotFound("{} has never failed", of_unit ? "that unit" : fmt::format("project {}", project));
  }
  ContentWriter logs(site.store.cache());
  write_failure_logs(site, found, logs);
  return Document{plain_text("").type, logs.finish()};
}

constexpr std::array<Operation, 10> kProjectOperations{{
    {"GET", "/status", "format", get_status},
    {"POST", "/projects", "", post_project},
    {"GET", "/projects/*", "", get_project},
    {"PATCH", "/projects/*", "", patch_project},
    {"GET", "/projects/*/runs", "run clone format", get_runs},
    {"POST", "/projects/*/runs", "", post_runs},
    {"PATCH", "/projects/*/runs", "", patch_runs},
    {"POST", "/projects/*/retry", "", post_retry},
    {"GET", "/projects/*/failures", "last format", get_failures},
    {"GET", "/projects/*/logs", "run clone gen", get_logs},
}};

}  // namespace

std::span<const Operation> project_operations() {
  return kProjectOperations;
}

}  // namespace pleat::server
