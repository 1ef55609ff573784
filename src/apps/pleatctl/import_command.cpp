// Takes a volunteer's name, team and passkey over from FAHClient.
#include "pleat/base/limits.h"
#include "pleat/base/option_xml/option_file.h"
#include "pleat/base/text.h"
#include "pleat/client/config/options.h"
#include "pleat/client/store/fahclient.h"
#include "pleat/system/io/conventions.h"

#include "daemon_commands.h"
#include "local_config.h"

namespace pleat {
namespace {

using Options = std::map<std::string, std::string>;

constexpr const char* kFahConfig = "config.xml";
constexpr const char* kFahDatabase = "client.db";

/// Only who the volunteer is, and not where that is still the default.
Options identity_in(const fs::path& folder) {
  Options saved;
  if (const fs::path file = folder / kFahConfig; fs::exists(file)) {
    for (const config::OptionEntry& entry :
         config::parse_option_file(read_file(file, limits::kMessageBytes), file.string()).options) {
      if (!entry.is_bare && !entry.is_default) {
        saved[entry.name] = entry.value;
      }
    }
  }
  Options latest =
      fs::exists(folder / kFahDatabase) ? store::read_fahclient_options(folder / kFahDatabase) : Options();
  latest.merge(saved);
  std::erase_if(latest, [](const auto& entry) {
    const auto& [name, value] = entry;
    return (name != "user" && name != "team" && name != "passkey") || value.empty() ||
           value == config::option_named(name).default_value;
  });
  return latest;
}

}  // namespace

int import_command(CommandLine& line, const Target& target) {
  std::optional<std::string> file;
  std::optional<fs::path> named;
  line.text("--config", file);
  line.word("FOLDER", named, Need::kOptional);
  line.parse();
  const LocalConfig local(target, file);
  const config::Values own = local.read().values;
  std::vector<std::string> tried;
  for (const fs::path& folder : named ? std::vector{*named} : io::fahclient_directories()) {
    const Options identity = identity_in(folder);
    std::vector<config::Edit> edits;
    std::vector<std::string> lines;
    for (const auto& [name, value] : identity) {
      const bool is_set = own.contains(name) && own.at(name) != config::option_named(name).default_value;
      if (!is_set) {
        edits.emplace_back(config::SetOption{.name = name, .value = value});
      }
      lines.push_back(is_set ? fmt::format("Kept Pleat's own {}", name)
                             : fmt::format("Took the {} from {}", name, folder.string()));
    }
    if (!identity.empty()) {
      local.edit(edits);
      fmt::print("{}\n", join(lines, "\n"));
      return 0;
    }
    tried.push_back(folder.string());
  }
  throw Error(
      "no {} or {} in {} holds a name, a team or a passkey. Name FAHClient's data folder, or use pleatctl "
      "set",
      kFahConfig, kFahDatabase, join(tried, " or "));
}

}  // namespace pleat
