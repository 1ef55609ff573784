// The dashboard's own conversation. Page and daemon ship together, so it may change with any release;
// page/types.d.ts describes it.
#include <cmath>

#include "pleat/base/json_integer.h"
#include "pleat/base/log_line.h"
#include "pleat/base/text.h"
#include "pleat/client/config/desktop.h"
#include "pleat/client/config/length.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/engine/names.h"

#include "stream_session.h"

namespace pleat::web {
namespace {

constexpr EnumNames<log::Level, 4> kLevels{{"debug", "info", "warning", "error"}};

Json option_table() {
  Json table = Json::array();
  for (const config::Option& option : config::options()) {
    table.push_back({{"name", option.name},
                     {"kind", option.type == config::Type::kBool      ? "switch"
                              : option.type == config::Type::kChoice  ? "choice"
                              : option.type == config::Type::kInteger ? "number"
                              : control::is_secret(option)            ? "secret"
                                                                      : "text"},
                     {"default", option.default_value},
                     {"help", option.help},
                     {"choices", split(option.choices)},
                     {"per_slot", option.scope == config::Scope::kSlot},
                     {"local", option.reach == config::Reach::kLocal},
                     {"at_start", option.applies == config::Applies::kAtStart}});
  }
  return table;
}

double rounded(float value) {
  return std::round(value * 100.0) / 100;
}

Json to_json(const Sample& sample) {
  Json readings = Json::array();
  for (const Reading& reading : sample.readings) {
    readings.push_back(
        {{"slot", reading.slot},
         {"speed", rounded(reading.ns_per_day)},
         {"temperature", reading.temperature_c ? Json(rounded(*reading.temperature_c)) : Json()}});
  }
  return {{"time_ms", sample.time.time_since_epoch().count()}, {"readings", readings}};
}

class DashboardSession : public StreamSession {
 public:
  using StreamSession::StreamSession;

 private:
  Json state(const engine::Status& status) override {
    const config::Config& config = backend().options().config();
    Json json{{"host", sources().host_name},
              {"status", Json::parse(control::status_json(status))},
              {"values", shown(config.values)},
              {"overrides", shown(config.overrides)},
              {"slot_values", Json::object()},
              {"limit", limit_},
              {"has_password", !config::Lookup(config.values).text("password").empty()}};
    for (const config::SlotConfig& slot : config.slots) {
      json["slot_values"][std::to_string(slot.id)] = shown(slot.values);
    }
    return json;
  }

  /// Why the client may not change anything, and what to do about that. Null if it may.
  Json limit() const {
    return client().rights < control::Rights::kOperator
               ? Json(control::explain_refusal(client().rights, "change the settings"))
               : Json();
  }

  Json shown(const config::Values& values) const {
    Json json = Json::object();
    for (const auto& [name, value] : values) {
      if (const config::Option* option = config::find_option(name);
          option != nullptr && !is_unused(*option)) {
        json[name] = control::shown_value(*option, value, client().rights);
      }
    }
    return json;
  }

  void run(const std::string& name, const Json& command) override {
    reply(command, {{"result", answer(name, command)}});
  }

  void refuse(const Json& command, const std::string& reason) override {
    reply(command, {{"error", reason}});
  }

  void reply(const Json& command, const Json& outcome) {
    // The page acts on the reply, so it must already have the state that the command made.
    update(backend().status(), mono_now());
    send(Json::array({"reply", command.contains("id") ? command["id"] : Json(), outcome}));
  }

  Json answer(const std::string& name, const Json& command) {
    if (name == "state") {
      const std::optional<std::string> length = text_in(command, "for");
      control::set_intent(backend(), client().rights, text_in(command, "slot"),
                          engine::kIntentNames.parse(text_in(command, "state").value_or("")),
                          length ? std::optional(config::parse_length(*length)) : std::nullopt);
    } else if (name == "dump") {
      control::give_up(backend(), client().rights, command.at("unit"), engine::Delivery::kDumped);
    } else if (name == "set") {
      set(command);
    } else if (name == "check") {
      return check(command.at("name"), command.at("value"));
    } else if (name == "options") {
      return option_table();
    } else if (name == "doctor") {
      return Json::parse(doctor::to_json(sources().report()));
    } else {
      throw Error("there is no command '{}'", printable(name, 40));
    }
    return nullptr;
  }

  void set(const Json& command) {
    const std::optional<int> slot = command.contains("slot")
                                        ? std::optional(integer_at<int>(command, "slot", "the command"))
                                        : std::nullopt;
    const Json& values = command.at("values");
    std::vector<config::Edit> edits;
    for (const auto& member : values.items()) {
      edits.emplace_back(config::SetOption{slot, member.key(), text_in(values, member.key().c_str())});
    }
    control::edit_options(backend(), edits, client().rights);
  }

  /// Returns a schedule's windows, in minutes since Monday, so that the page needs no parser of its own.
  static Json check(const std::string& name, const std::string& value) {
    const std::string checked = config::check_value(config::option_named(name), trim(value));
    Json windows = Json::array();
    if (name == "schedule") {
      for (const config::Schedule::Window& window : config::parse_schedule(checked).windows) {
        windows.push_back(Json::array({window.begin.count(), window.end.count()}));
      }
    }
    return windows;
  }

  Json log_line(const std::string& text) const override {
    const log::Line line = log::parse_line(text);
    return {{"line", text},
            {"level", kLevels.of(line.level)},
            {"slot", line.slot ? Json(*line.slot) : Json()},
            {"unit", line.unit ? Json(*line.unit) : Json()}};
  }

  Json history(const std::vector<engine::ClosedUnit>& units) const override {
    return Json::parse(control::history_json(units)).at("units");
  }

  void send_more() override {
    Json fresh = Json::array();
    for (const Sample& sample : sources().recorder.samples()) {
      if (sample.time > last_sample_) {
        fresh.push_back(to_json(sample));
      }
    }
    if (!sources().recorder.samples().empty()) {
      last_sample_ = sources().recorder.samples().back().time;
    }
    if (!fresh.empty()) {
      send(Json::array({"samples", -2, fresh}));
    }
  }

  Json limit_ = limit();
  WallTime last_sample_;
};

}  // namespace

std::unique_ptr<Session> make_dashboard_session(const Sources& sources, Client client) {
  return std::make_unique<DashboardSession>(sources, std::move(client));
}

}  // namespace pleat::web
