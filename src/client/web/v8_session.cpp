// Folding@home version 8's WebSocket, as an adapter over the shared commands and status.
#include <algorithm>
#include <cmath>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/log_line.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/engine/names.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/io/this_process.h"

#include "groups.h"
#include "stream_session.h"

namespace pleat::web {
namespace {

using engine::Intent;
using engine::Phase;
using Groups = std::map<std::string, Group>;

/// In the order of engine::Outcome. A duplicate was delivered and earned nothing.
constexpr EnumNames<engine::Outcome, 9> kResults{
    {"credited", "rejected", "rejected", "expired", "failed", "dumped", "dumped", "aborted", "credited"}};
constexpr EnumNames<log::Level, 4> kV8Levels{{"I3", "I1", "W ", "E "}};
constexpr std::array<std::pair<const char*, bool GroupConfig::*>, 7> kGroupFlags{{
    {"on_idle", &GroupConfig::on_idle},
    {"on_battery", &GroupConfig::on_battery},
    {"keep_awake", &GroupConfig::keep_awake},
    {"paused", &GroupConfig::paused},
    {"finish", &GroupConfig::finish},
    {"beta", &GroupConfig::beta},
    {"cuda", &GroupConfig::cuda},
}};

std::int64_t seconds(Duration duration) {
  return std::chrono::round<std::chrono::seconds>(duration).count();
}

double share(double part, double whole) {
  return whole > 0 ? std::floor(1000 * std::min(part / whole, 1.0)) / 1000 : 0;
}

Json to_json(const std::optional<gpuapi::Device>& device) {
  if (!device) {
    return nullptr;
  }
  return {{"platform", device->platform_index},
          {"device", device->device_index},
          {"compute", device->compute},
          {"driver", device->driver}};
}

Json to_json(const host::Gpu& gpu) {
  return {{"vendor", gpu.vendor_id},   {"device", gpu.device_id}, {"type", gpu.vendor},
          {"description", gpu.name},   {"uuid", gpu.uuid},        {"supported", gpu.usable()},
          {"cuda", to_json(gpu.cuda)}, {"hip", to_json(gpu.hip)}, {"opencl", to_json(gpu.opencl)}};
}

Json to_json(const Group& group) {
  Json config;
  for (const auto& [name, flag] : kGroupFlags) {
    config[name] = group.config.*flag;
  }
  config.update(
      {{"hip", true}, {"key", group.config.key}, {"cpus", group.config.cpus}, {"gpus", Json::object()}});
  for (const std::string& gpu : group.config.gpus) {
    config["gpus"][gpu]["enabled"] = true;
  }
  Json json{{"config", config}};
  if (const std::optional<engine::SlotStatus>& slot = group.slot) {
    const bool is_broken =
        slot->state == engine::SlotState::kFailed || slot->state == engine::SlotState::kDisabled;
    json["failed"] = is_broken && slot->reason ? to_string(*slot->reason) : "";
    json["wait"] = slot->retry_in ? Json(format_iso(wall_now() + *slot->retry_in)) : Json();
  }
  return json;
}

/// The members that every unit has.
Json unit_in(const Groups& groups, engine::SlotId slot) {
  const auto found = std::ranges::find_if(
      groups, [&](const auto& entry) { return entry.second.slot && entry.second.slot->id == slot; });
  const auto& [name, group] = found != groups.end() ? *found : *groups.begin();
  return {{"group", name}, {"cpus", group.config.cpus}, {"gpus", group.config.gpus}};
}

Json to_json(const Groups& groups, const engine::UnitRecord& record) {
  const engine::UnitTerms& terms = record.terms;
  Json json = unit_in(groups, record.slot);
  json["number"] = record.queue_id;
  json["id"] = terms.id;
  json["assignment"] = {{"time", format_iso(terms.assigned)},
                        {"ws", terms.server},
                        {"project", terms.coordinates.project},
                        {"deadline", seconds(terms.deadline - terms.assigned)},
                        {"timeout", seconds(terms.timeout - terms.assigned)},
                        {"credit", std::llround(terms.base_credit)},
                        {"cpus", json["cpus"]},
                        {"gpus", json["gpus"]},
                        {"core",
                         {{"type", fmt::format("0x{:02x}", terms.core.type)},
                          {"url", terms.core.url},
                          {"sha256", terms.core.sha256}}}};
  if (record.phase() >= Phase::kReady) {
    json["wu"] = {
        {"run", terms.coordinates.run}, {"clone", terms.coordinates.clone}, {"gen", terms.coordinates.gen}};
  }
  return json;
}

Json to_json(const Groups& groups, const engine::UnitStatus& unit) {
  const engine::UnitRecord& record = unit.record;
  Json json = to_json(groups, record);
  const Group& group = groups.at(json["group"]);
  const bool is_finished =
      record.phase() == Phase::kSending && record.delivery() == engine::Delivery::kFinished;
  const double done =
      is_finished ? 1 : share(static_cast<double>(unit.step), static_cast<double>(record.total_steps));
  const bool is_paused = record.phase() == Phase::kReady && !unit.running;
  json["state"] = record.phase() == Phase::kOffered                ? "CORE"
                  : record.phase() == Phase::kDownloading          ? "DOWNLOAD"
                  : record.phase() == Phase::kReady                ? "RUN"
                  : record.delivery() == engine::Delivery::kDumped ? "DUMP"
                                                                   : "UPLOAD";
  json["paused"] = is_paused;
  if (is_paused) {
    json["pause_reason"] = group.config.paused                ? "Paused"
                           : group.slot && group.slot->reason ? group.slot->reason->text
                                                              : "Next in line";
  }
  json["progress"] = share(static_cast<double>(unit.bytes_done), static_cast<double>(unit.bytes_total));
  json["wu_progress"] = done;
  json["eta"] = unit.time_left ? Json(format_duration(*unit.time_left)) : Json();
  json["ppd"] = std::llround(unit.points_per_day);
  // Clients divide it by the progress to show the time for a frame.
  json["run_time"] =
      std::llround(std::chrono::duration<double>(unit.frame_time.value_or(Duration{})).count() * 100 * done);
  json["retries"] = unit.attempts;
  json["error"] = unit.trouble ? Json(to_string(*unit.trouble)) : Json();
  json["wait"] = unit.retry_in ? Json(format_iso(wall_now() + *unit.retry_in)) : Json();
  return json;
}

Json units_of(const Groups& groups, const engine::Status& status) {
  Json units = Json::array();
  std::set<engine::SlotId> holding;
  for (const engine::UnitStatus& unit : status.units) {
    units.push_back(to_json(groups, unit));
    holding.insert(unit.record.slot);
  }
  // Version 8 shows a request for work as a unit.
  for (const engine::SlotStatus& slot : status.slots) {
    if (slot.state == engine::SlotState::kReady && !holding.contains(slot.id)) {
      Json request = unit_in(groups, slot.id);
      request["number"] = 0;
      request["state"] = "ASSIGN";
      request["error"] = slot.retry_in && slot.reason ? Json(to_string(*slot.reason)) : Json();
      request["wait"] = slot.retry_in ? Json(format_iso(wall_now() + *slot.retry_in)) : Json();
      units.push_back(request);
    }
  }
  return units;
}

/// Unknown members and wrong types are ignored.
GroupConfig merged(GroupConfig config, const Json& changes) {
  const auto member = [&](const char* name) { return changes.contains(name) ? changes[name] : Json(); };
  for (const auto& [name, flag] : kGroupFlags) {
    if (member(name).is_boolean()) {
      config.*flag = member(name);
    }
  }
  if (member("key").is_number_unsigned()) {
    config.key = member("key");
  }
  if (member("cpus").is_number_unsigned() && member("cpus") <= INT32_MAX) {
    config.cpus = member("cpus");
  }
  const Json gpus = member("gpus").is_object() ? member("gpus") : Json::object();
  for (const auto& gpu : gpus.items()) {
    if (gpu.value().contains("enabled") && gpu.value()["enabled"] == true) {
      config.gpus.insert(gpu.key());
    } else if (gpu.value().contains("enabled") && gpu.value()["enabled"] == false) {
      config.gpus.erase(gpu.key());
    }
  }
  return config;
}

class V8Session : public StreamSession {
 public:
  using StreamSession::StreamSession;

 private:
  Json state(const engine::Status& status) override {
    const Groups groups = describe_groups(backend(), status);
    Json json{{"info", info_}, {"config", account()}};
    json["info"]["gpus"] = Json::object();
    for (const host::Gpu& gpu : backend().inventory().gpus) {
      json["info"]["gpus"][gpu.id] = to_json(gpu);
    }
    for (const auto& [name, group] : groups) {
      json["groups"][name] = to_json(group);
      if (control::secrets_for(client().rights) == config::Secrets::kPublic) {
        json["groups"][name]["config"]["key"] = 0;
      }
    }
    json["units"] = units_of(groups, status);
    return json;
  }

  Json info() const {
    const host::System system = host::describe_system();
    const std::string folder = sources().data_directory.string();
    return {{"version", kV8Version},
            {"url", client().url},
            {"os", system.os_type},
            {"os_version", system.kernel_version},
            {"cpu", system.cpu.architecture},
            {"cpu_brand", system.cpu.brand},
            {"cpus", system.usable_cpus},
            {"mach_name", sources().host_name},
            {"hostname", sources().host_name},
            {"pid", io::process_id()},
            {"cwd", folder},
            {"mode", "Release"},
            {"revision", fmt::format("Pleat {}", version())},
            // The client's key may not exist yet, and this must never change.
            {"id", to_base64_url(crypto::sha256(sources().host_name + ":" + folder))},
            {"account", ""}};
  }

  Json account() const {
    const config::Lookup option(backend().options().config().values);
    const config::Option& passkey = *config::find_option("passkey");
    return {{"user", option.text("user")},
            {"team", option.integer("team")},
            {"passkey", config::with_passkey_mask(
                            passkey, control::shown_value(passkey, option.text("passkey"), client().rights))},
            {"cause", to_lower(option.text("cause"))}};
  }

  /// A command's `time` is ignored: version 8 uses it to drop all but the first of each second.
  void run(const std::string& name, const Json& command) override {
    if (name == "state" || name == "pause" || name == "unpause" || name == "finish") {
      set_state(name == "state"     ? text_in(command, "state").value_or("")
                : name == "unpause" ? "fold"
                                    : name,
                text_in(command, "group"));
    } else if (name == "config") {
      configure(command.at("config"));
    } else if (name == "dump") {
      control::give_up(backend(), client().rights, text_in(command, "unit").value_or(""),
                       engine::Delivery::kDumped);
    } else if (name == "link" || name == "restart") {
      throw Error("Pleat has no Folding@home accounts");
    } else {
      throw Error("there is no command '{}'", printable(name, 40));
    }
  }

  void refuse(const Json& /*command*/, const std::string& reason) override {
    // The protocol has no replies.
    client().warn(
        fmt::format("A WebSocket command was refused: {}. Correct it, or use the dashboard", reason));
  }

  void set_state(const std::string& state, const std::optional<std::string>& group) {
    const Intent intent = engine::kIntentNames.parse(state);
    const Groups groups = describe_groups(backend(), backend().status());
    if (group && !groups.contains(*group)) {
      throw Error("there is no group '{}'; a group is a slot, and needs a device", printable(*group, 40));
    }
    const bool is_one_slot = group && groups.at(*group).slot;
    control::set_intent(
        backend(), client().rights,
        is_one_slot ? std::optional(std::to_string(groups.at(*group).slot->id)) : std::nullopt, intent);
  }

  void configure(const Json& changes) {
    const Groups groups = describe_groups(backend(), backend().status());
    std::map<std::string, GroupConfig> wanted;
    std::vector<config::Edit> edits;
    if (changes.contains("groups") && changes["groups"].is_object()) {
      wanted[""] = groups.at("").config;
      GroupConfig fresh = groups.at("").config;
      fresh.cpus = 0;
      fresh.gpus.clear();
      for (const auto& group : changes["groups"].items()) {
        wanted[group.key()] =
            merged(groups.contains(group.key()) ? groups.at(group.key()).config : fresh, group.value());
      }
      edits = edits_for(backend().options().config().values, groups, wanted);
    }
    const Json before = account();
    for (const auto& member : before.items()) {
      const Json value = changes.contains(member.key()) ? changes[member.key()] : Json();
      if (value != member.value() &&
          (member.value().is_string() ? value.is_string() : value.is_number_integer())) {
        edits.emplace_back(config::SetOption{
            std::nullopt, member.key(), value.is_string() ? value.get<std::string>() : dump_json(value)});
      }
    }
    control::edit_options(backend(), edits, client().rights);
    for (const auto& [name, after] : wanted) {
      const auto group = groups.find(name);
      if (group != groups.end() && group->second.slot &&
          (group->second.config.paused != after.paused || group->second.config.finish != after.finish)) {
        control::set_intent(backend(), client().rights, std::to_string(group->second.slot->id),
                            after.paused   ? Intent::kPause
                            : after.finish ? Intent::kFinish
                                           : Intent::kFold);
      }
    }
  }

  Json log_line(const std::string& text) const override {
    const log::Line line = log::parse_line(text);
    const std::size_t colon = text.find(':', text.size() > 10 && text[4] == '-' ? 11 : 0);
    if (colon < 2 || colon == std::string::npos || text.starts_with('*') || line.text.size() == text.size()) {
      return text;
    }
    return fmt::format("{}:{}:{}{}{}", text.substr(colon - 2, 8), kV8Levels.of(line.level),
                       line.unit ? fmt::format("WU{}:", *line.unit) : "",
                       line.slot ? fmt::format("FS{:02}:", *line.slot) : "", line.text);
  }

  Json history(const std::vector<engine::ClosedUnit>& units) const override {
    const Groups groups = describe_groups(backend(), backend().status());
    Json list = Json::array();
    for (const engine::ClosedUnit& unit : units) {
      const engine::UnitRecord& record = unit.record;
      const std::int64_t held_s = std::max<std::int64_t>(1, seconds(unit.time - record.terms.assigned));
      Json json = to_json(groups, record);
      json["wu"] = {{"run", record.terms.coordinates.run},
                    {"clone", record.terms.coordinates.clone},
                    {"gen", record.terms.coordinates.gen}};
      // The history keeps neither these nor, in its older entries, the core.
      for (const char* name : {"deadline", "timeout", "credit", "core"}) {
        json["assignment"].erase(name);
      }
      if (record.terms.core.type != 0) {
        json["assignment"]["core"] = {{"type", fmt::format("0x{:02x}", record.terms.core.type)}};
      }
      json["state"] = "DONE";
      json["result"] = kResults.of(unit.outcome);
      json["end_time"] = format_iso(unit.time);
      // Clients divide it by the progress to show the time for a frame. Older entries have none.
      json["run_time"] = record.run_time > Duration{} ? seconds(record.run_time) : held_s;
      json["wu_progress"] = is_completed(unit.outcome) ? 1
                                                       : share(static_cast<double>(record.checkpoint_step),
                                                               static_cast<double>(record.total_steps));
      json["ppd"] = std::llround(unit.credit * 86400 / static_cast<double>(held_s));
      list.push_back(json);
    }
    return list;
  }

  Json info_ = info();
};

}  // namespace

std::unique_ptr<Session> make_v8_session(const Sources& sources, Client client) {
  return std::make_unique<V8Session>(sources, std::move(client));
}

}  // namespace pleat::web
