#include "dashboard_options.h"

#include "pleat/base/json_integer.h"
#include "pleat/base/text.h"
#include "pleat/client/config/desktop.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/control/commands.h"

#include "stream_session.h"

namespace pleat::web {
namespace {

Json masked_values(const config::Values& values, control::Rights rights) {
  Json json = Json::object();
  for (const auto& [name, value] : values) {
    if (const config::Option& option = config::option_named(name); !is_unused(option)) {
      json[name] = control::shown_value(option, value, std::min(rights, control::Rights::kOperator));
    }
  }
  return json;
}

}  // namespace

Json option_values(const config::Config& config, control::Rights rights) {
  Json json{{"values", masked_values(config.values, rights)},
            {"overrides", masked_values(config.overrides, rights)},
            {"slot_values", Json::object()},
            {"lab_values", Json::object()}};
  for (const config::SlotConfig& slot : config.slots) {
    json["slot_values"][std::to_string(slot.id)] = masked_values(slot.values, rights);
  }
  for (const config::LabConfig& lab : config.labs) {
    json["lab_values"][lab.name] = masked_values(lab.values, rights);
  }
  return json;
}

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
                     {"cpu", suits_cpu(option)},
                     {"gpu", suits_gpu(option)},
                     {"local", option.reach == config::Reach::kLocal},
                     {"at_start", option.applies == config::Applies::kAtStart}});
  }
  return table;
}

Json check_option(const std::string& name, const std::string& value) {
  const std::string checked = config::check_new_value(config::option_named(name), value);
  Json windows = Json::array();
  if (name == "schedule") {
    for (const config::Schedule::Window& window : config::parse_schedule(checked).windows) {
      windows.push_back(Json::array({window.begin.count(), window.end.count()}));
    }
  }
  return windows;
}

Json set_options(control::Backend& backend, const Client& client, const Json& command) {
  control::require_rights(client.rights, control::Rights::kOperator, "change options");
  const std::optional<int> slot = command.contains("slot")
                                      ? std::optional(integer_at<int>(command, "slot", "the command"))
                                      : std::nullopt;
  const Json& values = command.at("values");
  std::vector<config::Edit> edits;
  for (const auto& member : values.items()) {
    edits.emplace_back(config::SetOption{slot, member.key(), text_in(values, member.key().c_str()),
                                         text_in(command, "lab")});
  }
  control::Rights rights = client.rights;
  if (const std::optional<std::string> password = text_in(command, "password")) {
    client.require_password(*password);
    rights = control::Rights::kAuthenticated;
  }
  if (!slot && !command.value("confirmed", false)) {
    const config::Config edited =
        config::apply_edits(backend.options().config(), edits, control::reach_of(rights));
    if (const std::optional<std::string> lockout = client.lockout_under(config::to_settings(edited))) {
      return *lockout;
    }
  }
  control::edit_options(backend, edits, rights);
  return nullptr;
}

}  // namespace pleat::web
