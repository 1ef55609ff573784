#include <cstdio>
#include <iostream>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/shown.h"

#include "commands.h"

namespace pleat::pleatd {
namespace {

/// Nothing if the value is to stay.
std::optional<std::string> ask(const config::Config& config, const config::Option& option) {
  const config::ShownOption now = show_option(config, std::nullopt, option, config::Secrets::kMasked);
  while (true) {
    fmt::print("{} [{}]: ", option.name, now.value.value_or(""));
    std::fflush(stdout);
    std::string answer;
    if (!std::getline(std::cin, answer) || trim(answer).empty()) {
      return std::nullopt;
    }
    try {
      return check_value(option, answer);
    } catch (const Error& error) {
      fmt::print("{}\n", error.what());
    }
  }
}

}  // namespace

void configure(const config::Config& config) {
  std::vector<config::Edit> edits;
  for (const char* name : {"user", "team", "passkey"}) {
    if (const std::optional<std::string> answer = ask(config, *config::find_option(name))) {
      edits.emplace_back(config::SetOption{.name = name, .value = answer});
    }
  }
  config::edit_file(config, edits);
  fmt::print("{}\n", edits.empty() ? "Nothing was changed" : "Saved " + config.home.string());
}

}  // namespace pleat::pleatd
