// The dashboard's own conversation. Page and daemon ship together, so it may change with any release;
// page/types.d.ts describes it.
#include <cmath>

#include "pleat/base/log_line.h"
#include "pleat/base/text.h"
#include "pleat/client/config/length.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/engine/names.h"
#include "pleat/host/desktop/time_zone.h"

#include "dashboard_options.h"
#include "lab_preview.h"
#include "machine_watch.h"
#include "stream_session.h"

namespace pleat::web {
namespace {

constexpr EnumNames<log::Level, 4> kLevels{{"debug", "info", "warning", "error"}};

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
              {"limit", limit_},
              {"has_password", !config::Lookup(config.values).text("password").empty()},
              {"signed_in", client().rights == control::Rights::kAuthenticated},
              {"may_choose_labs", client().may_choose_labs},
              {"time_zone", host::name_time_zone(wall_now())}};
    json.update(option_values(config, client().rights));
    if (shows_machines_) {
      json["others"] = Json::parse(control::machines_json(machines_.reports(status, mono_now())));
    }
    return json;
  }

  /// Why the client may not change anything, and what to do about that. Null if it may.
  Json limit() const {
    return client().rights < control::Rights::kOperator
               ? Json(control::explain_refusal(client().rights, "change the settings"))
               : Json();
  }

  void run(const std::string& name, const Json& command) override {
    if (name == "preview") {
      start_preview(command);
    } else if (name == "order") {
      start_order(command);
    } else {
      reply(command, {{"result", answer(name, command)}});
    }
  }

  /// The list's passwords are at the service of whoever may use it.
  void require_operator() const {
    control::require_rights(client().rights, control::Rights::kOperator, "use the other machines");
  }

  void start_order(const Json& command) {
    require_operator();
    machines_.order(text_in(command, "machine"),
                    engine::kIntentNames.parse(text_in(command, "state").value_or("")),
                    [this, alive = std::weak_ptr(alive_), command](const std::vector<std::string>& missed) {
                      if (!alive.expired()) {
                        reply(command, {{"result", missed}});
                      }
                    });
  }

  void require_owner() const {
    if (!client().may_choose_labs) {
      throw Error(
          "labs are joined and left only on the machine itself, at http://127.0.0.1, by an account in the "
          "daemon's group");
    }
  }

  void start_preview(const Json& command) {
    require_owner();
    sources().start_job(
        [this, alive = std::weak_ptr(alive_), command, link = command.at("link").get<std::string>(),
         settings = config::to_settings(backend().options().config())](const std::stop_token& stop) {
          std::function<void()> finish;
          try {
            finish = [this, command, lab = preview_lab(link, settings, stop)] { show_preview(command, lab); };
          } catch (const std::exception& error) {
            finish = [this, command, reason = printable(error.what())] { refuse(command, reason); };
          }
          return [alive, finish] {
            if (!alive.expired()) {
              finish();
            }
          };
        });
  }

  void show_preview(const Json& command, const LabPreview& lab) {
    previewed_ = lab;
    reply(command, {{"result",
                     {{"id", lab.roots.first.fingerprint()},
                      {"title", lab.title},
                      {"url", net::origin_of(lab.invitation.url)},
                      {"fingerprint", lab.invitation.fingerprint}}}});
  }

  void join(const std::string& fingerprint) {
    require_owner();
    if (!previewed_ || previewed_->invitation.fingerprint != fingerprint) {
      throw Error("the page has lost track of that lab; give its link again");
    }
    join_previewed(backend(), *previewed_);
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
      return set_options(backend(), client(), command);
    } else if (name == "join") {
      join(command.at("fingerprint"));
    } else if (name == "leave") {
      require_owner();
      control::leave_lab(backend(), control::Rights::kOwner, command.at("lab"), command.at("hand_back"));
    } else if (name == "machines") {
      require_operator();
      shows_machines_ = command.at("enable");
    } else if (name == "add-machine") {
      control::edit_options(backend(), {config::SetMachine{{command.at("address"), command.at("password")}}},
                            client().rights);
    } else if (name == "remove-machine") {
      control::edit_options(backend(), {config::DeleteMachine{command.at("address")}}, client().rights);
    } else if (name == "check") {
      return check_option(command.at("name"), command.at("value"));
    } else if (name == "options") {
      return option_table();
    } else if (name == "doctor") {
      return Json::parse(doctor::to_json(sources().report()));
    } else {
      throw Error("there is no command '{}'", printable(name, 40));
    }
    return nullptr;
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
  std::optional<LabPreview> previewed_;
  MachineWatch machines_{sources()};
  bool shows_machines_ = false;
  /// Tells a job that ends whether the session is still there.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace

std::unique_ptr<Session> make_dashboard_session(const Sources& sources, Client client) {
  return std::make_unique<DashboardSession>(sources, std::move(client));
}

}  // namespace pleat::web
