// The commands that read and edit options and slots.
#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/config/shown.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/control/pyon.h"

#include "messages.h"
#include "shell.h"

namespace pleat::control {
namespace {

using config::Option;
using config::SetOption;

/// The effective value, with nothing filled in for FAHClient's sake.
std::string plain_value(const Shell& shell, std::optional<int> slot, const Option& option) {
  const config::Config& config = shell.backend.options().config();
  const config::Lookup lookup(own_values(config, slot.value_or(-1)), config.values);
  return shown_value(option, lookup.text(option.name), shell.rights);
}

std::optional<std::string> card_index(const Backend& backend, int slot) {
  const auto planned = backend.planned_slots().find(slot);
  if (planned == backend.planned_slots().end() || !planned->second.gpu) {
    return std::nullopt;
  }
  const std::vector<host::Gpu>& gpus = backend.inventory().gpus;
  return std::to_string(std::ranges::find(gpus, planned->second.gpu->id, &host::Gpu::id) - gpus.begin());
}

/// Nothing if it is unset. Two that were left to the daemon show what it chose.
std::optional<std::string> v7_value(const Shell& shell, std::optional<int> slot, const Option& option) {
  const config::Config& config = shell.backend.options().config();
  if (option.name == "command-address") {
    return command_address(config::to_settings(config).command_port, shell.surroundings.gate);
  }
  const config::ShownOption shown = config::show_option(config, slot, option, secrets_for(shell.rights));
  if (!shown.is_set && slot && option.name == "gpu-index") {
    return card_index(shell.backend, *slot);
  }
  return shown.value ? std::optional(config::with_passkey_mask(option, *shown.value)) : std::nullopt;
}

void edit(Shell& shell, const std::vector<config::Edit>& edits) {
  if (!edits.empty()) {
    edit_options(shell.backend, edits, shell.rights);
    shell.surroundings.gate.configure(config::to_settings(shell.backend.options().config()).access);
  }
}

std::string list_options(Shell& shell, std::optional<int> slot, std::span<const std::string> items) {
  const auto has = [&](std::string_view item) { return std::ranges::count(items, item) > 0; };
  std::vector<config::Edit> edits;
  std::vector<const Option*> listed;
  const auto list = [&](const Option& option) {
    if (std::ranges::count(listed, &option) == 0) {
      listed.push_back(&option);
    }
  };
  for (const std::string& item : items) {
    if (const std::optional<SetOption> change = parse_change(item, slot)) {
      edits.emplace_back(*change);
      list(config::option_named(change->name));
    } else if (item != "-a" && item != "-d" && item != "*") {
      list(config::option_named(item));
    }
  }
  edit(shell, edits);
  if (listed.empty() || has("*")) {
    for (const config::ShownOption& shown :
         config::show_options(shell.backend.options().config(), slot, secrets_for(shell.rights))) {
      // FAHClient always has it set, and monitors count on that.
      const bool wanted = (!slot && shown.name == "power") || has("-a") || (has("-d") && shown.value);
      if (wanted || (shown.is_set &&
                     to_lower(*shown.value) != to_lower(config::option_named(shown.name).default_value))) {
        list(config::option_named(shown.name));
      }
    }
  }
  Members members;
  for (const Option* option : listed) {
    const std::optional<std::string> value = v7_value(shell, slot, *option);
    members.emplace_back(option->name, value ? pyon_string(*value) : "None");
  }
  return pyon_message(slot ? "slot-options" : "options", pyon_block(members));
}

std::string run_options(Shell& shell, const Words& words) {
  return list_options(shell, std::nullopt, words);
}

std::string run_slot_options(Shell& shell, const Words& words) {
  return list_options(shell, shell.slot(words[0]), std::span(words).subspan(1));
}

std::string run_option(Shell& shell, const Words& words) {
  const Option* option = config::find_option(words[0]);
  if (option == nullptr) {
    return fmt::format("ERROR: Invalid option '{}'\n", printable(words[0], 80));
  }
  if (words.size() == 1) {
    return v7_value(shell, std::nullopt, *option).value_or("");
  }
  edit(shell, {SetOption{std::nullopt, words[0], words[1]}});
  return "";
}

std::string run_show_option(Shell& shell, const Words& words) {
  const std::optional<int> slot = words.size() > 1 ? std::optional(shell.slot(words[1])) : std::nullopt;
  if (words[0] != "*") {
    return pyon_message("text", pyon_string(plain_value(shell, slot, config::option_named(words[0]))));
  }
  Words lines;
  for (const Option& option : config::options()) {
    if (!slot || option.scope == config::Scope::kSlot) {
      lines.push_back(fmt::format("{}={}", option.name, plain_value(shell, slot, option)));
    }
  }
  std::ranges::sort(lines);
  return pyon_message("text", pyon_string(join(lines, "\n")));
}

std::string run_configured(Shell& shell, const Words& /*none*/) {
  return pyon_message("configured",
                      config::has_identity(shell.backend.options().config()) ? "True" : "False");
}

template <bool Idle>
std::string run_idle(Shell& shell, const Words& words) {
  const std::optional<int> slot = words.empty() ? std::nullopt : std::optional(shell.slot(words[0]));
  std::vector<config::Edit> edits{SetOption{slot, "idle", Idle ? "true" : "false"}};
  for (const config::SlotConfig& declared : shell.backend.options().config().slots) {
    if (!slot && declared.values.contains("idle")) {
      edits.emplace_back(SetOption{declared.id, "idle"});
    }
  }
  edit(shell, edits);
  return "";
}

config::SlotType slot_type(const std::string& word) {
  const std::string type = to_lower(word);
  if (type != "cpu" && type != "smp" && type != "gpu") {
    throw Error("a slot's type is cpu or gpu, not '{}'", printable(word, 40));
  }
  return type == "gpu" ? config::SlotType::kGpu : config::SlotType::kCpu;
}

std::string run_slot_add(Shell& shell, const Words& words) {
  edit(shell, {config::AddSlot{slot_type(words[0]), changes_of(std::span(words).subspan(1), std::nullopt)}});
  return "";
}

std::string run_slot_modify(Shell& shell, const Words& words) {
  const int id = shell.slot(words[0]);
  edit(shell, {config::ModifySlot{id, slot_type(words[1]), changes_of(std::span(words).subspan(2), id)}});
  return "";
}

std::string run_slot_delete(Shell& shell, const Words& words) {
  edit(shell, {config::DeleteSlot{shell.slot(words[0])}});
  return "";
}

std::string run_save(Shell& shell, const Words& words) {
  require_rights(shell.rights, Rights::kOperator, "save the options");
  shell.backend.options().save(words.empty() ? std::nullopt : std::optional<fs::path>(words[0]),
                               reach_of(shell.rights));
  return "";
}

// clang-format off
constexpr auto kOptionCommands = std::to_array<Command>({
  {"options", "[-d|-a] [NAME|NAME=VALUE|NAME!|*]...", 0, kAnyCount, "List, set or reset options", run_options},
  {"slot-options", "SLOT [-d|-a] [ITEM]...", 1, kAnyCount, "The same in a slot", run_slot_options},
  {"option", "NAME [VALUE]", 1, 2, "Get or set one option", run_option},
  {"show-option", "NAME|* [SLOT]", 1, 2, "Options as text, with nothing filled in for FAHClient's sake", run_show_option},
  {"configured", "", 0, 0, "Whether a user, team or passkey is set", run_configured},
  {"on_idle", "[SLOT]", 0, 1, "Fold only while the machine is idle", run_idle<true>},
  {"always_on", "[SLOT]", 0, 1, "Fold whether it is idle or not", run_idle<false>},
  {"slot-add", "cpu|gpu [NAME=VALUE]...", 1, kAnyCount, "Add a slot", run_slot_add},
  {"slot-modify", "SLOT cpu|gpu [NAME=VALUE|NAME!]...", 2, kAnyCount, "Change a slot", run_slot_modify},
  {"slot-delete", "SLOT", 1, 1, "Remove a slot; its units are kept", run_slot_delete},
  {"save", "[FILE]", 0, 1, "Write the options; every edit already does", run_save},
});
// clang-format on

}  // namespace

std::optional<SetOption> parse_change(const std::string& item, std::optional<int> slot) {
  if (const std::size_t equals = item.find('='); equals != std::string::npos) {
    return SetOption{slot, item.substr(0, equals), item.substr(equals + 1)};
  }
  return item.ends_with('!') ? std::optional(SetOption{slot, item.substr(0, item.size() - 1)}) : std::nullopt;
}

std::vector<SetOption> changes_of(std::span<const std::string> items, std::optional<int> slot) {
  std::vector<SetOption> changes;
  for (const std::string& item : items) {
    const std::optional<SetOption> change = parse_change(item, slot);
    if (!change) {
      throw Error("'{}' must be written NAME=VALUE, or NAME! for the default", printable(item, 80));
    }
    changes.push_back(*change);
  }
  return changes;
}

std::span<const Command> option_commands() {
  return kOptionCommands;
}

}  // namespace pleat::control
