// The commands that are one request each.
#include "daemon_commands.h"

#include "pleat/base/text.h"
#include "pleat/client/config/length.h"
#include "pleat/client/config/options.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/control/words.h"

#include "local_config.h"
#include "terminal.h"

namespace pleat {
namespace {

/// An absent word adds nothing to the line.
std::string then(const std::optional<std::string>& word) {
  return word ? " " + control::quote_word(*word) : "";
}

std::optional<std::string> only_word(CommandLine& line, const char* name, Need need) {
  std::optional<std::string> word;
  line.word(name, word, need);
  line.parse();
  return word;
}

std::string ask(const Target& target, const std::string& request) {
  return control::ask(target.daemon(), request);
}

/// Whose option `get` and `set` mean.
struct Holder {
  std::optional<std::string> slot;
  std::optional<std::string> lab;

  explicit Holder(CommandLine& line) {
    line.text("--slot", slot);
    line.text("--lab", lab);
  }

  /// The one that was named, as the next word of a request.
  std::string word() const {
    if (slot && lab) {
      throw UsageError("an option belongs to a slot or to a lab; give one of --slot and --lab");
    }
    return then(slot ? slot : lab);
  }
};

bool ask_if_running(const Target& target, const std::string& request) {
  try {
    ask(target, request);
    return true;
  } catch (const control::NoDaemon&) {
    if (target.is_remote()) {
      throw;
    }
    return false;
  }
}

/// A file is made only where the user has pointed.
void set_in_file(const LocalConfig& local, const config::SetOption& change, bool may_be_new) {
  const fs::path file = local.read().home;
  if (!may_be_new && !fs::exists(file)) {
    throw Error(
        "no pleatd is running, and no config.xml was found. Name one with --config or --data-directory");
  }
  local.edit({change});
  fmt::print("Saved in {}\n", file.string());
}

int print(std::string_view output) {
  for (const std::string& line : safe_lines(output)) {
    fmt::print("{}\n", paint_status_line(line));
  }
  return 0;
}

int print_exactly(std::string_view output) {
  fmt::print("{}", output);
  return 0;
}

}  // namespace

int status_command(CommandLine& line, const Target& target) {
  bool json = false;
  line.flag("--json", json);
  line.parse();
  return json ? print_exactly(ask(target, "status-json")) : print(ask(target, "status"));
}

int history_command(CommandLine& line, const Target& target) {
  bool json = false;
  bool csv = false;
  std::optional<std::int64_t> limit;
  line.flag("--json", json);
  line.flag("--csv", csv);
  line.number("--limit", limit, 1, control::kMaxHistory);
  line.parse();
  if (json && csv) {
    throw UsageError("choose one of --json and --csv");
  }
  const std::string output = ask(target, fmt::format("history{} {}",
                                                     json  ? "-json"
                                                     : csv ? "-csv"
                                                           : "",
                                                     limit ? std::to_string(*limit) : ""));
  return json || csv ? print_exactly(output) : print(output);
}

int pause_command(CommandLine& line, const Target& target) {
  std::optional<std::string> length;
  line.option("--for", [&](const std::string& text) { config::parse_length(length.emplace(text)); });
  const std::optional<std::string> slot = only_word(line, "SLOT", Need::kOptional);
  return print(ask(target, (length ? "pause-for" + then(length) : "pause") + then(slot)));
}

int unpause_command(CommandLine& line, const Target& target) {
  return print(ask(target, "unpause" + then(only_word(line, "SLOT", Need::kOptional))));
}

int finish_command(CommandLine& line, const Target& target) {
  return print(ask(target, "finish" + then(only_word(line, "SLOT", Need::kOptional))));
}

int hand_back_command(CommandLine& line, const Target& target) {
  return print(ask(target, "hand-back" + then(only_word(line, "UNIT", Need::kRequired))));
}

int dump_command(CommandLine& line, const Target& target) {
  return print(ask(target, "dump" + then(only_word(line, "UNIT", Need::kRequired))));
}

int shutdown_command(CommandLine& line, const Target& target) {
  line.parse();
  return print(ask(target, "shutdown"));
}

int get_command(CommandLine& line, const Target& target) {
  Holder holder(line);
  const std::string name = only_word(line, "NAME", Need::kOptional).value_or("*");
  const std::string output =
      ask(target, (holder.lab ? "show-lab-option" : "show-option") + then(name) + holder.word());
  const std::string text = control::read_pyon_text(output).value_or(control::PyonText{}).text;
  fmt::print("{}\n", join(safe_lines(text), "\n"));
  return 0;
}

int set_command(CommandLine& line, const Target& target) {
  Holder holder(line);
  bool reset = false;
  std::string first;
  std::optional<std::string> second;
  std::optional<std::string> file;
  line.text("--config", file);
  line.flag("--default", reset);
  line.word("NAME", first);
  line.word("VALUE", second, Need::kOptional);
  line.parse();
  const std::size_t equals = reset ? std::string::npos : first.find('=');
  if (second.has_value() == (reset || equals != std::string::npos)) {
    throw second ? UsageError("unexpected argument '{}'", printable(*second))
                 : UsageError("VALUE is missing");
  }
  const std::string name = first.substr(0, equals);
  std::string value = equals != std::string::npos ? first.substr(equals + 1) : second.value_or("");
  const config::Option* option = config::find_option(name);
  // The daemon would take a relative path from its configuration's folder.
  if (option != nullptr && option->type == config::Type::kPath && !value.empty()) {
    value = fs::absolute(value).lexically_normal().string();
  }
  const std::string request = (holder.slot  ? "slot-options"
                               : holder.lab ? "lab-options"
                                            : "options") +
                              holder.word() + then(name + (reset ? "!" : "=" + value));
  if (file || !ask_if_running(target, request)) {
    const std::optional<int> slot =
        holder.slot ? std::optional(static_cast<int>(whole_number("--slot", *holder.slot, 0, INT32_MAX)))
                    : std::nullopt;
    set_in_file(LocalConfig(target, file),
                {slot, name, reset ? std::nullopt : std::optional(value), holder.lab},
                file || target.folder_with("config.xml"));
  }
  if (option != nullptr && config::is_unused(*option)) {
    fmt::print("{} is saved, but Pleat does not use it\n", option->name);
  } else if (option != nullptr && option->applies == config::Applies::kAtStart) {
    fmt::print("{} is saved. Restart pleatd for it to take effect\n", option->name);
  }
  return 0;
}

}  // namespace pleat
