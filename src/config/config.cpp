#include "pleat/config/config.h"

#include <algorithm>
#include <sstream>

#include <pugixml.hpp>

#include "pleat/base/arguments.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/config/option_file.h"
#include "pleat/config/options.h"

namespace pleat::config {
namespace {

constexpr int kMaxSlotId = 99;

void set(Values& values, const Option& option, std::string_view text, const fs::path& base) {
  std::string value = check_value(option, text);
  if (option.type == Type::kPath && !value.empty()) {
    value = fs::absolute(base / value).lexically_normal();
  }
  values[std::string(option.name)] = std::move(value);
}

/// Reads a whole file before it complains, so that one edit can mend everything.
class FileReader {
 public:
  explicit FileReader(const fs::path& file) { config_.file = file; }

  Config read(std::string_view text) {
    const OptionFile parsed = parse_option_file(text, config_.file.string());
    config_.values = read_values(parsed.options, Scope::kDaemon);
    for (const SlotEntry& slot : parsed.slots) {
      read_slot(slot);
    }
    if (!errors_.empty()) {
      throw Error("{}", join(errors_, "\n"));
    }
    return std::move(config_);
  }

 private:
  std::string at(int line, std::string_view text) const {
    return fmt::format("{}:{}: {}", config_.file.string(), line, text);
  }

  Values read_values(const std::vector<OptionEntry>& entries, Scope scope) {
    Values values;
    for (const OptionEntry& entry : entries) {
      const Option* option = find_option(entry.name);
      if (option == nullptr) {
        config_.warnings.push_back(at(entry.line, "skipping the " + describe_unknown_option(entry.name)));
      } else if (scope == Scope::kSlot && option->scope != Scope::kSlot) {
        config_.warnings.push_back(
            at(entry.line, entry.name + " has no effect inside a slot; move it outside"));
      } else {
        try {
          set(values, *option, entry.value, config_.file.parent_path());
        } catch (const Error& error) {
          errors_.push_back(at(entry.line, error.what()));
        }
      }
    }
    return values;
  }

  void read_slot(const SlotEntry& entry) {
    const std::optional<int> id = parse_number<int>(entry.id);
    const std::string type = to_lower(entry.type);
    if (!id || *id < 0 || *id > kMaxSlotId) {
      errors_.push_back(
          at(entry.line,
             fmt::format("a slot needs an id from 0 to {}, as in <slot id='0' type='GPU'/>", kMaxSlotId)));
    } else if (std::ranges::count(config_.slots, *id, &SlotConfig::id) > 0) {
      errors_.push_back(
          at(entry.line, fmt::format("there is already a slot {}; give each slot its own id", *id)));
    } else if (type != "gpu" && type != "cpu" && type != "smp") {
      errors_.push_back(at(
          entry.line, fmt::format("a slot's type must be GPU or CPU, not '{}'", printable(entry.type, 80))));
    } else {
      config_.slots.push_back(
          {*id, type == "gpu" ? SlotType::kGpu : SlotType::kCpu, read_values(entry.options, Scope::kSlot)});
    }
  }

  Config config_;
  std::vector<std::string> errors_;
};

struct Flags {
  fs::path file;
  Values values;
};

Flags parse_flags(const std::vector<std::string>& words) {
  Flags flags;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--")) {
      throw UsageError("unexpected argument '{}'; options are written --NAME=VALUE", printable(*word, 80));
    }
    const std::size_t equals = word->find('=');
    const std::string name = word->substr(0, equals).substr(2);
    const Option* option = find_option(name);
    if (option == nullptr && name != "config") {
      throw UsageError("{}", describe_unknown_option(name));
    }
    std::string value = "true";
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (word + 1 != words.end() && !word[1].starts_with("--")) {
      value = *++word;
    } else if (option == nullptr || option->type != Type::kBool) {
      throw UsageError("--{} needs a value", name);
    }
    if (option == nullptr) {
      flags.file = value;
      continue;
    }
    try {
      set(flags.values, *option, value, "");
    } catch (const Error& error) {
      throw UsageError("--{}", error.what());
    }
  }
  return flags;
}

void append_option(pugi::xml_node parent, const Option& option, const std::string& value) {
  const bool secret = (option.type == Type::kSecret || option.type == Type::kPasskey) && !value.empty();
  parent.append_child(std::string(option.name).c_str()).append_attribute("v") =
      secret ? "*****" : value.c_str();
}

}  // namespace

Config parse_config(std::string_view text, const fs::path& file) {
  return FileReader(file).read(text);
}

Config load_config(const std::vector<std::string>& flags) {
  const Flags given = parse_flags(flags);
  fs::path file = given.file;
  if (file.empty()) {
    const auto directory = given.values.find("data-directory");
    file = fs::path(directory != given.values.end() ? directory->second : "") / "config.xml";
  }
  Config config;
  if (!given.file.empty() || fs::exists(file)) {
    config = parse_config(read_file(file, limits::kMessageBytes), file);
  }
  for (const auto& [name, value] : given.values) {
    config.values[name] = value;
  }
  return config;
}

std::string to_xml(const Config& config) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("config");
  for (const Option& option : options()) {
    const auto given = config.values.find(option.name);
    append_option(root, option,
                  given != config.values.end() ? given->second : std::string(option.default_value));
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
