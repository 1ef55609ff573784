#include "pleat/client/config/config.h"

#include <algorithm>
#include <set>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/base/option_xml/option_file.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/options.h"
#include "pleat/system/io/conventions.h"

#include "options/overrides.h"

namespace pleat::config {
namespace {

/// Reads a whole file before it complains, so that one edit can mend everything.
class FileReader {
 public:
  Config read(std::string_view text, const fs::path& file, const IncludeReader& read_included) {
    const OptionFile parsed =
        parse_option_file(text, file.string(), read_included, {{"lab", "name"}, {"machine", "address"}});
    config_ = {.file = file, .warnings = parsed.warnings, .text = std::string(text)};
    read_values(parsed.options, "", config_.values, config_.spellings);
    for (const SlotEntry& slot : parsed.slots) {
      read_slot(slot);
    }
    for (const SectionEntry& section : parsed.sections) {
      try {
        section.element == "lab" ? read_lab(section) : read_machine(section);
      } catch (const Error& error) {
        errors_.push_back(at(section, error.what()));
      }
    }
    if (!errors_.empty()) {
      throw Error("{}", join(errors_, "\n"));
    }
    return std::move(config_);
  }

 private:
  static std::string at(const auto& entry, std::string_view text) {
    return fmt::format("{}:{}: {}", entry.file, entry.line, text);
  }

  void warn_if_cut(const Option& option, const OptionEntry& entry, const std::string& value) {
    try {
      check_new_value(option, option.type == Type::kText ? value : "");
    } catch (const Error& error) {
      config_.warnings.push_back(at(entry, error.what()));
    }
  }

  /// `element` is empty for the options outside every other element.
  void read_values(const std::vector<OptionEntry>& written, std::string_view element, Values& values,
                   Values& spellings) {
    // Defaults go first, so that the others win.
    std::vector<OptionEntry> entries;
    std::ranges::copy_if(written, std::back_inserter(entries), &OptionEntry::is_default);
    std::ranges::remove_copy_if(written, std::back_inserter(entries), &OptionEntry::is_default);
    for (const OptionEntry& entry : entries) {
      const Option* option = find_option(entry.name);
      if (option == nullptr) {
        config_.warnings.push_back(at(entry, "skipping the " + describe_unknown_option(entry.name)));
        continue;
      }
      if ((element == "slot" && option->scope != Scope::kSlot) ||
          (element == "lab" && !is_lab_option(*option)) ||
          (element == "machine" && option->name != "password")) {
        config_.warnings.push_back(
            at(entry, fmt::format("{} has no effect inside a {}; move it outside", entry.name, element)));
        continue;
      }
      if (is_unused(*option) && reported_.insert(option->name).second) {
        config_.warnings.push_back(at(entry, describe_unused(*option)));
      }
      // <user></user> is an empty name, not "true".
      const bool empty = entry.is_bare && option->type != Type::kBool && !is_unused(*option);
      const std::string name(option->name);
      try {
        values[name] = resolve_value(*option, empty ? "" : entry.value, fs::path(entry.file).parent_path());
        warn_if_cut(*option, entry, values[name]);
        if (option->type == Type::kChoice) {
          spellings[name] = entry.value;
        }
      } catch (const Error& error) {
        errors_.push_back(at(entry, error.what()));
      }
    }
  }

  void read_slot(const SlotEntry& entry) {
    const std::optional<int> id = parse_number<int>(entry.id);
    const std::string type = to_lower(entry.type);
    if (!id || *id < 0 || *id > kMaxSlotId) {
      errors_.push_back(
          at(entry,
             fmt::format("a slot needs an id from 0 to {}, as in <slot id='0' type='GPU'/>", kMaxSlotId)));
    } else if (std::ranges::count(config_.slots, *id, &SlotConfig::id) > 0) {
      errors_.push_back(at(entry, fmt::format("there is already a slot {}; give each slot its own id", *id)));
    } else if (type != "gpu" && type != "cpu" && type != "smp") {
      errors_.push_back(
          at(entry, fmt::format("a slot's type must be GPU or CPU, not '{}'", printable(entry.type, 80))));
    } else {
      SlotConfig slot{*id, type == "gpu" ? SlotType::kGpu : SlotType::kCpu};
      read_values(entry.options, "slot", slot.values, slot.spellings);
      config_.slots.push_back(std::move(slot));
    }
  }

  void read_lab(const SectionEntry& entry) {
    LabConfig lab{check_lab_name(entry.key)};
    if (std::ranges::count(config_.labs, lab.name, &LabConfig::name) > 0) {
      throw Error("there is already a lab {}; give each <lab> its own name", lab.name);
    }
    if (config_.labs.size() == kMaxLabs) {
      throw Error("there may be {} <lab> elements; leave a lab first", kMaxLabs);
    }
    Values spellings;
    read_values(entry.options, "lab", lab.values, spellings);
    config_.labs.push_back(std::move(lab));
  }

  void read_machine(const SectionEntry& entry) {
    const std::string address = check_machine_address(entry.key);
    if (std::ranges::count(config_.machines, address, &MachineConfig::address) > 0) {
      throw Error("the machine {} is listed twice; remove one", address);
    }
    if (config_.machines.size() == kMaxMachines) {
      throw Error("there may be {} machines; remove one first", kMaxMachines);
    }
    Values values;
    Values spellings;
    read_values(entry.options, "machine", values, spellings);
    config_.machines.push_back({address, values["password"]});
  }

  Config config_;
  std::set<std::string_view> reported_;
  std::vector<std::string> errors_;
};

fs::path home_of(const Overrides& given) {
  if (!given.file.empty()) {
    return given.file;
  }
  const auto directory = given.values.find("data-directory");
  const fs::path folder =
      io::expand_path(directory != given.values.end() ? directory->second : io::kDefaultDataDirectory);
  return (directory == given.values.end() && folder == "." ? "" : folder) / "config.xml";
}

void lay_over(Config& config, const Values& overrides) {
  config.overrides = overrides;
  for (const auto& [name, value] : overrides) {
    config.values[name] = value;
  }
}

}  // namespace

Config parse_config(std::string_view text, const fs::path& file) {
  return FileReader().read(text, file, nullptr);
}

Config with_text(const Config& base, std::string_view text, std::vector<fs::path>* sought) {
  std::vector<fs::path> included;
  const auto read_included = [&](const fs::path& path) {
    included.push_back(fs::absolute(path).lexically_normal());
    if (sought != nullptr) {
      sought->push_back(included.back());
    }
    if (std::error_code absent; !fs::is_regular_file(path, absent)) {
      throw Error("there is no file {}; make it, or remove the <include>", path.string());
    }
    return read_file(path, limits::kMessageBytes);
  };
  Config config = FileReader().read(text, base.file.empty() ? base.home : base.file, read_included);
  config.home = base.home;
  config.included = std::move(included);
  lay_over(config, base.overrides);
  return config;
}

fs::path config_home(const std::vector<std::string>& flags) {
  return home_of(read_overrides(flags));
}

Config load_config(const std::vector<std::string>& flags, NamedFile named) {
  const Overrides given = read_overrides(flags);
  const fs::path file = home_of(given);
  Config config{.home = fs::absolute(file).lexically_normal()};
  lay_over(config, given.values);
  if ((!given.file.empty() && named == NamedFile::kMustExist) || fs::exists(file)) {
    config.file = file;
    config = with_text(config, read_file(file, limits::kMessageBytes));
  }
  std::ranges::copy(given.warnings, std::back_inserter(config.warnings));
  for (const Option& option : unused_options()) {
    const auto says_so = [&](const std::string& said) {
      return said.ends_with(": " + describe_unused(option));
    };
    if (given.values.contains(option.name) && std::ranges::none_of(config.warnings, says_so)) {
      config.warnings.push_back("Flag or variable: " + describe_unused(option));
    }
  }
  return config;
}

}  // namespace pleat::config
