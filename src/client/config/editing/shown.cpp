#include "pleat/client/config/shown.h"

#include <algorithm>
#include <sstream>

#include <pugixml.hpp>

#include "pleat/base/text.h"
#include "pleat/client/config/desktop.h"
#include "pleat/client/config/editor.h"

#include "options/option_tables.h"

namespace pleat::config {
namespace {

/// The value as it was written, if it was given.
std::optional<std::string> given_in(const Values& values, const Values& spellings, std::string_view name) {
  const auto value = values.find(name);
  if (value == values.end()) {
    return std::nullopt;
  }
  const auto spelling = spellings.find(name);
  return spelling != spellings.end() && to_lower(spelling->second) == value->second ? spelling->second
                                                                                    : value->second;
}

/// Readers want a number for next-unit-percentage, which Pleat leaves unset, and know ANY in upper case.
std::optional<std::string> shown_default(const Option& option) {
  const auto old = std::ranges::find(v7_options(), option.name, &Option::name);
  if (old != v7_options().end() && !is_none_when_unset(option.name) &&
      (option.default_value.empty() || to_lower(old->default_value) == option.default_value)) {
    return std::string(old->default_value);
  }
  return option.default_value.empty() ? std::nullopt : std::optional(std::string(option.default_value));
}

void append_option(pugi::xml_node parent, const Option& option, const std::string& value) {
  parent.append_child(std::string(option.name).c_str()).append_attribute("v") =
      masked(option, value, Secrets::kPublic).c_str();
}

}  // namespace

std::string with_passkey_mask(const Option& option, std::string shown) {
  return option.type == Type::kPasskey && shown == kMask ? std::string(kPasskeyMask) : std::move(shown);
}

std::string masked(const Option& option, const std::string& value, Secrets secrets) {
  if (secrets == Secrets::kShown || value.empty() || value == option.default_value) {
    return value;
  }
  if (option.type == Type::kSecret || option.type == Type::kPasskey ||
      (secrets == Secrets::kPublic && (option.name == "project-key" || option.name == "proxy-user"))) {
    return std::string(kMask);
  }
  if (secrets == Secrets::kPublic && option.name == "hook") {
    const std::vector<std::string> words = parse_command(value);
    return words.size() > 1 ? fmt::format("{} {}", words.front(), kMask) : value;
  }
  if (option.type != Type::kUrlList && option.name != "proxy") {
    return value;
  }
  std::vector<std::string> urls = split(value);
  for (std::string& url : urls) {
    const std::size_t scheme = url.find("://");
    const std::size_t login = scheme == std::string::npos ? 0 : scheme + 3;
    if (const std::size_t at = url.rfind('@'); at != std::string::npos && at > login) {
      url.replace(login, at - login, kMask);
    }
  }
  return join(urls, " ");
}

ShownOption show_option(const Config& config, std::optional<int> slot, const Option& option,
                        Secrets secrets) {
  const std::string name(option.name);
  if (slot && name == "machine-id") {
    return {name, std::to_string(*slot), true};
  }
  const auto declared = std::ranges::find(config.slots, slot.value_or(-1), &SlotConfig::id);
  std::optional<std::string> value =
      declared != config.slots.end() ? given_in(declared->values, declared->spellings, name) : std::nullopt;
  if (!value) {
    value = given_in(config.values, config.spellings, name);
  }
  if (!value || value->empty()) {
    return {name, shown_default(option), false};
  }
  return {name, masked(option, *value, secrets), true};
}

std::vector<ShownOption> show_options(const Config& config, std::optional<int> slot, Secrets secrets) {
  std::vector<ShownOption> shown;
  std::vector<const Option*> seen;
  for (const std::span<const Option> table : {v7_options(), options(), unused_options()}) {
    for (const Option& row : table) {
      if (const Option* option = find_option(row.name); std::ranges::count(seen, option) == 0) {
        seen.push_back(option);
        shown.push_back(show_option(config, slot, *option, secrets));
      }
    }
  }
  return shown;
}

bool is_hidden(const Option& option, const std::string& value) {
  return masked(option, value, Secrets::kPublic).find(kMask) != std::string::npos;
}

bool holds_machine_password(const Config& config) {
  return std::ranges::any_of(config.machines,
                             [](const MachineConfig& machine) { return !machine.password.empty(); });
}

bool holds_secret(const Config& config) {
  const auto any_in = [&](const Values& values) {
    return std::ranges::any_of(
        values, [](const auto& entry) { return is_hidden(*find_option(entry.first), entry.second); });
  };
  return any_in(config.values) || std::ranges::any_of(config.slots, any_in, &SlotConfig::values) ||
         std::ranges::any_of(config.labs, any_in, &LabConfig::values) || holds_machine_password(config);
}

std::string to_xml(const Config& config, Listed listed) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("config");
  for (const std::span<const Option> table : {options(), unused_options()}) {
    for (const Option& option : table) {
      if (const auto given = config.values.find(option.name); given != config.values.end()) {
        append_option(root, option, given->second);
      } else if (listed == Listed::kAll && !is_unused(option)) {
        append_option(root, option, std::string(option.default_value));
      }
    }
  }
  for (const LabConfig& lab : config.labs) {
    pugi::xml_node node = root.append_child("lab");
    node.append_attribute("name") = lab.name.c_str();
    for (const auto& [name, value] : lab.values) {
      append_option(node, *find_option(name), value);
    }
  }
  for (const MachineConfig& machine : config.machines) {
    pugi::xml_node node = root.append_child("machine");
    node.append_attribute("address") = machine.address.c_str();
    append_option(node, option_named("password"), machine.password);
  }
  for (const SlotConfig& slot : config.slots) {
    pugi::xml_node node = root.append_child("slot");
    node.append_attribute("id") = slot.id;
    node.append_attribute("type") = slot.type == SlotType::kGpu ? "GPU" : "CPU";
    for (const auto& [name, value] : slot.values) {
      append_option(node, *find_option(name), value);
    }
  }
  std::ostringstream text;
  document.save(text, "  ", pugi::format_indent | pugi::format_no_declaration);
  return text.str();
}

}  // namespace pleat::config
