#include "pleat/base/json.h"
#include "pleat/base/version.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/engine/names.h"

namespace pleat::control {
namespace {

Json seconds(std::optional<Duration> duration) {
  return duration ? Json(std::chrono::ceil<std::chrono::seconds>(*duration).count()) : Json();
}

void add_reason(Json& json, const std::optional<engine::Reason>& reason) {
  json["reason"] = reason ? reason->text : "";
  json["remedy"] = reason ? reason->remedy : "";
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json to_json(const std::vector<engine::Reason>& reasons) {
  Json list = Json::array();
  for (const engine::Reason& reason : reasons) {
    add_reason(list.emplace_back(), reason);
  }
  return list;
}

Json to_json(const engine::SlotStatus& slot) {
  Json json{{"id", slot.id},
            {"type", engine::kSlotTypeNames.of(slot.type)},
            {"device", slot.device},
            {"description", slot.description},
            {"status", engine::kSlotStateNames.of(slot.state)}};
  add_reason(json, slot.reason);
  json["retry_in_s"] = seconds(slot.retry_in);
  const coreapi::Opened opened = slot.opened.value_or(coreapi::Opened{});
  json["platform"] = opened.platform;
  json["fast_path"] = opened.fast_path;
  json["fallbacks"] = Json::array();
  for (const coreapi::Fallback& fallback : opened.fallbacks) {
    json["fallbacks"].push_back(
        {{"platform", fallback.platform}, {"reason", fallback.reason}, {"remedy", fallback.remedy}});
  }
  json["intent"] = engine::kIntentNames.of(slot.intent);
  json["usage_percent"] = slot.usage_percent;
  json["temperature_c"] = or_null(slot.temperature_c);
  json["power_w"] = or_null(slot.power_w);
  json["width"] = slot.concurrency;
  json["notes"] = to_json(slot.notes);
  return json;
}

Json to_json(const engine::UnitStatus& unit, const engine::LabStatus* lab) {
  const engine::UnitRecord& record = unit.record;
  const engine::Coordinates& at = record.terms.coordinates;
  Json json{{"id", record.terms.id},
            {"queue_id", record.queue_id},
            {"slot", record.slot},
            {"project", at.project},
            {"run", at.run},
            {"clone", at.clone},
            {"gen", at.gen},
            {"phase", engine::kPhaseNames.of(record.phase())},
            {"activity", unit.activity},
            {"step", unit.step},
            {"checkpoint_step", record.checkpoint_step},
            {"total_steps", record.total_steps},
            {"platform", record.platform},
            {"ns_per_day", record.ns_per_day},
            {"time_left_s", seconds(unit.time_left)},
            {"progress_age_s", seconds(unit.progress_age)},
            {"bytes_done", unit.bytes_done},
            {"bytes_total", unit.bytes_total},
            {"deadline", format_iso(record.terms.deadline)}};
  add_reason(json, unit.trouble);
  json["retry_in_s"] = seconds(unit.retry_in);
  json["running"] = unit.running;
  json["frame_time_s"] =
      unit.frame_time ? Json(std::chrono::duration<double>(*unit.frame_time).count()) : Json();
  json["credit_estimate"] = unit.credit_estimate;
  json["points_per_day"] = unit.points_per_day;
  json["attempts"] = unit.attempts;
  json["energy_wh"] = or_null(record.energy_wh);
  json["lab"] = record.terms.lab;
  json["title"] = record.terms.title;
  json["description"] = record.terms.description;
  json["link"] = lab != nullptr && record.terms.extended ? project_link(lab->spec, at.project) : "";
  return json;
}

Json to_json(const engine::Totals& totals) {
  return {{"points", totals.points}, {"units", totals.units}, {"simulated_ns", totals.simulated_ns}};
}

Json to_json(const std::optional<protocol::Rank>& rank) {
  return rank
             ? Json{{"rank", rank->place}, {"of", rank->of}, {"units", rank->units}, {"points", rank->points}}
             : Json();
}

Json to_json(const engine::Alert& alert) {
  Json json{{"kind", engine::kAlertKindNames.of(alert.kind)},
            {"slot", or_null(alert.slot)},
            {"lab", alert.lab},
            {"since", format_iso(alert.since)}};
  add_reason(json, alert.reason);
  return json;
}

Json to_json(const engine::LabStatus& lab) {
  const engine::LabSpec& spec = lab.spec;
  Json json{{"id", spec.id},          {"name", spec.name},
            {"url", spec.url},        {"host", lab.host},
            {"share", spec.share},    {"user", spec.user},
            {"team", spec.team},      {"leaving", spec.leaving != config::Leaving::kNo},
            {"folding", lab.folding}, {"units", lab.units}};
  add_reason(json, lab.trouble);
  json["retry_in_s"] = seconds(lab.retry_in);
  json["title"] = lab.title();
  json["totals"] = to_json(lab.totals);
  json["user_rank"] = to_json(lab.news.user);
  json["team_rank"] = to_json(lab.news.team);
  return json;
}

Json labs_of(const engine::Status& status) {
  Json labs = Json::array();
  for (const engine::LabStatus& lab : status.labs) {
    labs.push_back(to_json(lab));
  }
  return labs;
}

Json to_json(const engine::ClosedUnit& unit) {
  const engine::UnitRecord& record = unit.record;
  const engine::Coordinates& at = record.terms.coordinates;
  return {{"ended", format_iso(unit.time)},
          {"assigned", format_iso(record.terms.assigned)},
          {"id", record.terms.id},
          {"slot", record.slot},
          {"project", at.project},
          {"run", at.run},
          {"clone", at.clone},
          {"gen", at.gen},
          {"outcome", engine::kOutcomeNames.of(unit.outcome)},
          {"credit", unit.credit},
          {"platform", record.platform},
          {"ns_per_day", record.ns_per_day},
          {"total_steps", record.total_steps},
          {"energy_wh", or_null(record.energy_wh)},
          {"server", record.terms.server},
          {"reason", record.failure},
          {"lab", record.terms.lab},
          {"title", record.terms.title},
          {"simulated_ns", record.terms.simulated_ns}};
}

}  // namespace

std::string status_json(const engine::Status& status) {
  Json json{{"version", version()}, {"slots", Json::array()}, {"units", Json::array()}};
  add_reason(json, status.reason);
  json["problems"] = to_json(status.problems);
  json["idle"] = or_null(status.idle);
  json["points_per_day"] = points_per_day(status);
  for (const engine::SlotStatus& slot : status.slots) {
    json["slots"].push_back(to_json(slot));
  }
  for (const engine::UnitStatus& unit : status.units) {
    json["units"].push_back(to_json(unit, status.lab(unit.record.terms.lab)));
  }
  json["labs"] = labs_of(status);
  json["totals"] = to_json(status.totals);
  json["alerts"] = Json::array();
  for (const engine::Alert& alert : status.alerts) {
    json["alerts"].push_back(to_json(alert));
  }
  return dump_json(json) + "\n";
}

std::string labs_json(const engine::Status& status) {
  return dump_json({{"labs", labs_of(status)}}) + "\n";
}

std::string history_json(const std::vector<engine::ClosedUnit>& units) {
  // Unit by unit, since a tree of a long history would be many times the size of its text.
  std::string list;
  for (const engine::ClosedUnit& unit : units) {
    list += (list.empty() ? "" : ",") + dump_json(to_json(unit));
  }
  return "{\"units\":[" + list + "]}\n";
}

}  // namespace pleat::control
