#include "tables.h"

#include "pleat/base/text.h"

namespace pleat::server::sql {
namespace {

constexpr Value::Kind kBlob = Value::Kind::kBlob;

void visit_provenance(Columns& column, Provenance& made) {
  column("done_at", made.time);
  column("donor", made.donor);
  column("team", made.team);
  column("credit", made.credit);
  column("core", made.core);
  column("platform", made.platform);
  column("device", made.device);
  column("used_precision", made.precision);
  column("ns_per_day", made.ns_per_day);
  column("client_id", made.client_id, kBlob);
  column("slot", made.slot);
}

void visit_steering(Columns& column, Steering& steering) {
  column("gens", steering.gens);
  column("priority", steering.priority);
  column("stopped", steering.stopped);
}

}  // namespace

Value* Columns::next(const char* name) {
  if (source_ != nullptr) {
    return &source_->at(position_++);
  }
  names_.emplace_back(name);
  return nullptr;
}

void Columns::operator()(const char* name, std::int64_t& member) {
  if (const Value* value = next(name)) {
    member = value->integer;
  } else {
    values.emplace_back(member);
  }
}

void Columns::operator()(const char* name, double& member) {
  if (const Value* value = next(name)) {
    member = value->real;
  } else {
    values.emplace_back(member);
  }
}

void Columns::operator()(const char* name, std::string& member, Value::Kind kind) {
  if (Value* value = next(name)) {
    member = std::move(value->bytes);
  } else {
    values.emplace_back(member, kind);
  }
}

void Columns::operator()(const char* name, WallTime& member) {
  std::int64_t count = member.time_since_epoch().count();
  (*this)(name, count);
  member = WallTime(Duration(count));
}

void Columns::operator()(const char* name, std::chrono::seconds& member) {
  std::int64_t count = member.count();
  (*this)(name, count);
  member = std::chrono::seconds(count);
}

void Columns::operator()(const char* name, std::vector<std::string>& member) {
  std::string text = join(member, " ");
  (*this)(name, text);
  member = split(text);
}

std::string Columns::list() const {
  return fmt::format("{}.{}", table, join({names_.begin(), names_.end()}, fmt::format(", {}.", table)));
}

std::string Columns::insert_statement() const {
  return fmt::format("INSERT INTO {} ({}) VALUES ({}) ", table, join({names_.begin(), names_.end()}, ", "),
                     join(std::vector<std::string>(names_.size(), "?"), ", "));
}

std::string Columns::update_statement() const {
  return fmt::format("UPDATE {} SET {} = ? WHERE {} = ?", table,
                     join({names_.begin() + 1, names_.end()}, " = ?, "), names_.front());
}

void visit(Columns& column, SiteRecord& site) {
  column.table = "site";
  column("format", site.format);
  column("revision", site.revision);
  column("url", site.addresses.url);
  column("collection_urls", site.addresses.collection_urls);
  column("root", site.root);
  column("store", site.store);
  column("url_since", site.addresses.since);
  column("restored", site.restored);
}

void visit(Columns& column, CoreRecord& core) {
  column.table = "cores";
  column("key", core.key);
  column("type", core.type);
  column("version", core.version);
  column("manifest", core.manifest);
  column("sha256", core.sha256, kBlob);
  column("signature", core.signature, kBlob);
  column("certificate", core.certificate);
  column("state", core.state, kCoreStateNames);
}

void visit(Columns& column, Project& project) {
  column.table = "projects";
  column("id", project.id);
  column("clones", project.clones);
  column("gens", project.gens);
  column("timeout_s", project.timeout);
  column("deadline_s", project.deadline);
  column("credit", project.credit);
  column("max_failures", project.max_failures);
  column("salt", project.salt, kBlob);
  column("runs", project.runs);
  column("largest_run", project.largest_run);
  column("state", project.state, kProjectStateNames);
  column("title", project.title);
  column("description", project.description);
  column("cause", project.cause);
  column("weight", project.weight);
  column("platforms", project.needs.platforms);
  column("least_precision", project.needs.precision, kPrecisionNames);
  column("memory_mib", project.needs.memory_mib);
  column("gpu_memory_mib", project.needs.gpu_memory_mib);
  column("beta", project.beta);
  column("key", project.key);
  column("share_gpu", project.share_gpu);
  column("features", project.needs.features);
  column("planned_units", project.planned_units);
  column("spot_check_percent", project.spot_check_percent);
  column("xml_terms", project.needs.xml);
}

void visit(Columns& column, Run& run) {
  column.table = "runs";
  column("project", run.project);
  column("run", run.run);
  column("inputs_key", run.inputs_key);
  column("atoms", run.atoms);
  column("temperature", run.temperature);
  column("name", run.name);
  column("metadata", run.metadata);
  column("parent_project", run.parent.project);
  column("parent_run", run.parent.run);
  column("parent_clone", run.parent.clone);
  column("parent_gen", run.parent.gen);
  column("parent_frame", run.parent.frame);
  column("parent_key", run.parent.result_key);
  column("clones", run.clones);
  visit_steering(column, run.steering);
  column("withdrawn", run.withdrawn);
}

void visit(Columns& column, Clone& clone) {
  column.table = "clones";
  column("project", clone.project);
  column("run", clone.run);
  column("clone", clone.clone);
  visit_steering(column, clone.steering);
}

void visit(Columns& column, CloneProgress& progress) {
  visit(column, progress.clone);
  visit(column, progress.latest);
}

void visit(Columns& column, Unit& unit) {
  column.table = "units";
  column("id", unit.id);
  column("project", unit.project);
  column("run", unit.run);
  column("clone", unit.clone);
  column("gen", unit.gen);
  column("state", unit.state, kUnitStateNames);
  column("holder", unit.holder);
  column("reissue_at", unit.reissue_at);
  column("failures", unit.failures);
  column("start_key", unit.start_key);
  column("resume_key", unit.resume_key);
  column("resume_step", unit.resume_step);
  column("result_key", unit.result_key);
  visit_provenance(column, unit.made);
  column("priority", unit.priority);
  column("stopped", unit.stopped);
}

void visit(Columns& column, Attempt& attempt) {
  column.table = "attempts";
  column("id", attempt.id);
  column("unit", attempt.unit);
  column("assignment_sha256", attempt.assignment_sha256, kBlob);
  column("client_id", attempt.client_id, kBlob);
  column("donor", attempt.user);
  column("team", attempt.team);
  column("issued", attempt.issued);
  column("expires", attempt.expires);
  column("device", attempt.device);
  column("usage_percent", attempt.usage_percent);
  column("sha256", attempt.sha256, kBlob);
  column("size", attempt.size);
  column("seed", attempt.recipe.seed);
  column("resume_key", attempt.recipe.resume_key);
  column("signature", attempt.recipe.signature, kBlob);
  column("signer", attempt.recipe.signer);
  column("resume_step", attempt.recipe.resume_step);
  column("platforms", attempt.recipe.platforms);
  column("least_precision", attempt.recipe.precision, kPrecisionNames);
  column("features", attempt.recipe.features);
  column("is_check", attempt.recipe.is_check);
  column("is_capped", attempt.is_capped);
  column("upload_status", attempt.offer.status, protocol::kResultStatusNames);
  column("upload_sha256", attempt.offer.sha256, kBlob);
  column("upload_size", attempt.offer.size);
  column("upload_round", attempt.offer.round);
  column("assigned", attempt.offer.assigned);
  column("timeout_s", attempt.offer.timeout);
  column("credit", attempt.offer.credit);
  column("closed", attempt.closed);
  column("address", attempt.address);
}

void visit(Columns& column, Holding& holding) {
  visit(column, holding.attempt);
  visit(column, holding.unit);
}

void visit(Columns& column, Leg& leg) {
  column.table = "legs";
  column("key", leg.key);
  column("previous_key", leg.previous_key);
  column("step", leg.step);
  visit_provenance(column, leg.made);
  column("unit", leg.unit);
}

void visit(Columns& column, Certificates& certificates) {
  column.table = "signers";
  column("id", certificates.id);
  column("certificate", certificates.certificate);
  column("intermediate", certificates.intermediate);
}

void visit(Columns& column, UploadPart& part) {
  column.table = "upload_parts";
  column("attempt", part.attempt);
  column("round", part.round);
  column("first_byte", part.first);
  column("size", part.size);
}

void visit(Columns& column, ReceiptRow& row) {
  column.table = "receipts";
  column("attempt", row.receipt.unit_id);
  column("status", row.status, protocol::kResultStatusNames);
  column("sha256", row.receipt.sha256, kBlob);
  column("time", row.receipt.time);
  column("verdict", row.receipt.verdict, protocol::kVerdictNames);
  column("credit", row.receipt.credit);
  column("reason", row.receipt.reason);
}

void visit(Columns& column, Failure& failure) {
  column.table = "failures";
  column("project", failure.project);
  column("run", failure.run);
  column("clone", failure.clone);
  column("gen", failure.gen);
  column("time", failure.time);
  column("reason", failure.reason);
  column("evidence_key", failure.evidence_key);
  column("unit", failure.unit);
  column("client_id", failure.client_id, kBlob);
  column("donor", failure.user);
}

void visit(Columns& column, Host& host) {
  column.table = "hosts";
  column("client_id", host.client_id, kBlob);
  column("donor", host.user);
  column("streak", host.streak);
  column("rests_until", host.rests_until);
  column("dumps", host.dumps);
  column("dump_streak", host.dump_streak);
  column("dumped_at", host.dumped_at);
  column("checks_passed", host.checks_passed);
  column("banned", host.banned);
}

void visit(Columns& column, Check& check) {
  column.table = "checks";
  column("unit", check.unit);
  column("project", check.project);
  column("maker", check.maker, kBlob);
  column("holder", check.holder);
  column("reissue_at", check.reissue_at);
  column("tries", check.tries);
  column("doubter", check.doubter, kBlob);
  column("found", check.found);
}

void visit(Columns& column, Invalidation& invalidation) {
  column.table = "invalidations";
  column("key", invalidation.key);
  column("project", invalidation.project);
  column("run", invalidation.run);
  column("clone", invalidation.clone);
  column("gen", invalidation.gen);
  column("time", invalidation.time);
  column("client_id", invalidation.client_id, kBlob);
}

void visit(Columns& column, Token& token) {
  column.table = "tokens";
  column("name", token.name);
  column("sha256", token.sha256, kBlob);
  column("read_only", token.read_only);
  column("created", token.created);
}

void visit(Columns& column, Contribution& contribution) {
  column.table = "contributions";
  column("client_id", contribution.client_id, kBlob);
  column("device", contribution.device);
  column("project", contribution.project);
  column("donor", contribution.user);
  column("team", contribution.team);
  column("units", contribution.units);
  column("credit", contribution.credit);
  column("speed", contribution.speed);
  column("time", contribution.time);
}

}  // namespace pleat::server::sql
