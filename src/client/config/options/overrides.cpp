#include "overrides.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/text.h"
#include "pleat/system/io/conventions.h"
#include "pleat/system/io/this_process.h"

namespace pleat::config {
namespace {

constexpr std::string_view kVariablePrefix = "PLEAT_";

/// Builds, tests and container platforms have PLEAT_ variables too, so only a near miss is worth a word.
void warn_if_misspelt(Overrides& given, const std::string& variable, std::string name) {
  std::ranges::replace(name, '_', '-');
  std::vector<std::string> names;
  for (const Option& option : options()) {
    names.emplace_back(option.name);
  }
  const std::optional<std::string> meant = closest_match(name, names);
  if (meant &&
      (name.size() > 6 || meant->size() != name.size() || std::ranges::is_permutation(name, *meant))) {
    given.warnings.push_back(fmt::format("{}: skipping the unknown option '{}'; did you mean '{}'?",
                                         printable(variable, 80), printable(name, 80), *meant));
  }
}

void read_variables(Overrides& given) {
  for (const auto& [variable, value] : io::current_environment()) {
    if (!variable.starts_with(kVariablePrefix) || value.empty()) {
      continue;
    }
    const std::string name = to_lower(variable.substr(kVariablePrefix.size()));
    if (name == "config") {
      given.file = value;
    } else if (const Option* option = find_option(name)) {
      try {
        given.values[std::string(option->name)] = resolve_value(*option, value, "");
      } catch (const Error& error) {
        throw UsageError("{}: {}", variable, error.what());
      }
    } else {
      warn_if_misspelt(given, variable, name);
    }
  }
}

bool looks_like_config(const std::string& word) {
  return to_lower(word).ends_with(".xml");
}

void read_flags(Overrides& given, const std::vector<std::string>& words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    std::error_code absent;
    if (!word->starts_with("--")) {
      if (!looks_like_config(*word) && !fs::is_regular_file(*word, absent)) {
        throw UsageError("unexpected argument '{}'; options are written --NAME=VALUE", printable(*word, 80));
      }
      given.file = *word;
      continue;
    }
    const std::size_t equals = word->find('=');
    const std::string name = word->substr(0, equals).substr(2);
    const Option* option = find_option(name);
    if (option == nullptr && name != "config") {
      throw UsageError("{}", describe_unknown_option(name));
    }
    const bool may_be_bare = option != nullptr && (option->type == Type::kBool || is_unused(*option));
    std::string value = "true";
    if (equals != std::string::npos) {
      value = word->substr(equals + 1);
    } else if (word + 1 != words.end() && !word[1].starts_with("--") &&
               !(may_be_bare && looks_like_config(word[1]))) {
      value = *++word;
    } else if (!may_be_bare) {
      throw UsageError("--{} needs a value", name);
    }
    if (option == nullptr) {
      given.file = value;
      continue;
    }
    try {
      given.values[std::string(option->name)] = resolve_value(*option, value, "");
    } catch (const Error& error) {
      throw UsageError("--{}", error.what());
    }
  }
}

}  // namespace

Overrides read_overrides(const std::vector<std::string>& flags) {
  Overrides given;
  read_variables(given);
  read_flags(given, flags);
  return given;
}

std::string resolve_value(const Option& option, std::string_view text, const fs::path& base) {
  const std::string value = check_value(option, text);
  return option.type == Type::kPath && !value.empty()
             ? fs::absolute(base / io::expand_path(value)).lexically_normal().string()
             : value;
}

std::string describe_unused(const Option& option) {
  return fmt::format("{} is accepted and unused{}. Remove it, or leave it for FAHClient", option.name,
                     option.help.empty() ? "" : fmt::format(" ({})", option.help));
}

}  // namespace pleat::config
