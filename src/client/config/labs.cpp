#include "pleat/client/config/labs.h"

#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/saving.h"
#include "pleat/system/net/url.h"

namespace pleat::config {
namespace {

constexpr auto kLabOptions =
    std::to_array<std::string_view>({"assignment-servers", "trust-root", "tls-ca-file", "share", "leave",
                                     "user", "team", "passkey", "project-key", "exclude-projects"});
constexpr std::string_view kLabNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789.-_:";
constexpr std::size_t kLongestLabName = 64;

std::optional<net::Url> first_server(const Values& values) {
  const std::vector<std::string> servers = Lookup(values).list("assignment-servers");
  return servers.empty() ? std::nullopt : net::Url::parse(servers.front());
}

std::string name_after_host(const Values& values) {
  // It leaves room for a port and a number.
  std::string name = to_lower(first_server(values).value_or(net::Url{.host = "lab"}).host).substr(0, 50);
  std::ranges::replace_if(
      name, [](char letter) { return kLabNameLetters.find(letter) == std::string_view::npos; }, '_');
  return name;
}

std::string free_lab_name(const std::vector<LabConfig>& labs, const Values& values) {
  const std::string host = name_after_host(values);
  const std::string with_port = fmt::format("{}:{}", host, first_server(values).value_or(net::Url{}).port());
  std::string name = host;
  for (int tries = 1; std::ranges::count(labs, name, &LabConfig::name) > 0; ++tries) {
    name = tries == 1 ? with_port : fmt::format("{}-{}", with_port, tries);
  }
  return name;
}

Joining join_as_main_lab(const Config& config, Values given) {
  Joining joining;
  for (const auto& [name, value] : given) {
    joining.edits.emplace_back(SetOption{.name = name, .value = value});
  }
  joining.edits.emplace_back(SetOption{.name = "leave"});
  given.insert(config.values.begin(), config.values.end());
  joining.name = main_lab_name(given).value();
  return joining;
}

}  // namespace

bool is_lab_option(const Option& option) {
  return std::ranges::count(kLabOptions, option.name) > 0;
}

std::string check_lab_name(std::string_view name) {
  std::string lower = to_lower(name);
  if (lower.empty() || lower.size() > kLongestLabName || lower.starts_with('-') ||
      lower.find_first_not_of(kLabNameLetters) != std::string::npos) {
    throw Error("a lab's name is 1 to {} letters, digits, dots and dashes, such as protein-lab, not '{}'",
                kLongestLabName, printable(name, 80));
  }
  return lower;
}

std::optional<std::string> main_lab_name(const Values& values) {
  const Lookup option(values);
  if (option.text("assignment-servers").empty() && option.text("trust-root").empty()) {
    return std::nullopt;
  }
  return option.text("lab-name").empty() ? name_after_host(values) : option.text("lab-name");
}

std::vector<LabConfig> all_labs(const Config& config) {
  std::vector<LabConfig> labs;
  if (const std::optional<std::string> name = main_lab_name(config.values)) {
    labs.push_back({*name, config.values});
  }
  for (LabConfig lab : config.labs) {
    for (const char* inherited : {"user", "team"}) {
      lab.values.try_emplace(inherited, Lookup(config.values).text(inherited));
    }
    labs.push_back(std::move(lab));
  }
  return labs;
}

LabConfig lab_named(const Config& config, std::string_view name) {
  std::vector<std::string> names;
  for (const LabConfig& lab : all_labs(config)) {
    if (lab.name == to_lower(name)) {
      return lab;
    }
    names.push_back(lab.name);
  }
  throw Error("there is no lab '{}'; {}", printable(name, 80),
              names.empty() ? "none has been joined" : "choose from " + join(names, ", "));
}

Joining plan_join(const Config& config, Values given, const std::optional<std::string>& same_root) {
  const std::vector<LabConfig> labs = all_labs(config);
  auto known = std::ranges::find(labs, same_root, &LabConfig::name);
  if (known == labs.end()) {
    known = std::ranges::find(labs, Lookup(given).text("assignment-servers"), [](const LabConfig& lab) {
      return Lookup(lab.values).text("assignment-servers");
    });
  }
  const bool is_first = config.labs.empty() && Lookup(config.values).text("trust-root").empty();
  if (is_first || (known != labs.end() && known->name == main_lab_name(config.values))) {
    return join_as_main_lab(config, std::move(given));
  }
  const auto wanted = given.extract("lab-name");
  Joining joining{wanted                ? check_lab_name(wanted.mapped())
                  : known != labs.end() ? known->name
                                        : free_lab_name(labs, given)};
  if (known == labs.end()) {
    joining.edits.emplace_back(AddLab{joining.name});
  } else if (known->name != joining.name) {
    throw Error("that lab is joined already, as {}. To rename it, edit its <lab> in config.xml", known->name);
  }
  for (const auto& [name, value] : given) {
    joining.edits.emplace_back(SetOption{.name = name, .value = value, .lab = joining.name});
  }
  joining.edits.emplace_back(SetOption{.name = "leave", .lab = joining.name});
  return joining;
}

void require_secrets_in_file(const Config& config, std::string_view lab) {
  for (const char* secret : {"passkey", "project-key"}) {
    if (lab == main_lab_name(config.values) && config.overrides.contains(secret)) {
      throw Error(
          "a flag or variable gives the {} of {}, so the next lab that you join would be sent it. Start "
          "pleatd without that, or move it to config.xml",
          secret, lab);
    }
  }
}

Edit plan_leave(const Config& config, std::string_view name, bool hand_back) {
  const std::string lab = lab_named(config, name).name;
  if (lab == main_lab_name(config.values) &&
      (config.overrides.contains("assignment-servers") || config.overrides.contains("trust-root"))) {
    throw Error(
        "a flag or variable names {}, so it would be back at the next start. Run pleatctl finish, and then "
        "start pleatd without that",
        lab);
  }
  require_secrets_in_file(config, lab);
  apply_edits(config, {DeleteLab{lab}}, Reach::kLocal);
  return SetOption{.name = "leave", .value = hand_back ? "hand-back" : "finish", .lab = lab};
}

}  // namespace pleat::config
