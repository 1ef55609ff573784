// The commands that are one request each.
#include "daemon_commands.h"

#include "pleat/base/text.h"
#include "pleat/client/config/length.h"
#include "pleat/client/config/options.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/control/words.h"

#include "terminal.h"

namespace pleat {
namespace {

/// An absent word adds nothing to the line.
std::string then(const std::optional<std::string>& word) {
  return word ? " " + control::quote_word(*word) : "";
}

std::string ask(Arguments& arguments, const Target& target, const std::string& line) {
  arguments.finish();
  return control::ask(target.daemon(), line);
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

int status_command(Arguments& arguments, const Target& target) {
  return arguments.flag("--json") ? print_exactly(ask(arguments, target, "status-json"))
                                  : print(ask(arguments, target, "status"));
}

int history_command(Arguments& arguments, const Target& target) {
  const bool json = arguments.flag("--json");
  const bool csv = arguments.flag("--csv");
  if (json && csv) {
    throw UsageError("choose one of --json and --csv");
  }
  const auto limit = arguments.integer_option("--limit", 1, control::kMaxHistory);
  const std::string output = ask(arguments, target,
                                 fmt::format("history{} {}",
                                             json  ? "-json"
                                             : csv ? "-csv"
                                                   : "",
                                             limit ? std::to_string(*limit) : ""));
  return json || csv ? print_exactly(output) : print(output);
}

int pause_command(Arguments& arguments, const Target& target) {
  const std::optional<std::string> length = arguments.option("--for");
  try {
    config::parse_length(length.value_or("1h"));
  } catch (const Error& error) {
    throw UsageError("--for: {}", error.what());
  }
  return print(
      ask(arguments, target, (length ? "pause-for" + then(length) : "pause") + then(arguments.word())));
}

int unpause_command(Arguments& arguments, const Target& target) {
  return print(ask(arguments, target, "unpause" + then(arguments.word())));
}

int finish_command(Arguments& arguments, const Target& target) {
  return print(ask(arguments, target, "finish" + then(arguments.word())));
}

int hand_back_command(Arguments& arguments, const Target& target) {
  return print(ask(arguments, target, "hand-back" + then(arguments.required_word("UNIT"))));
}

int dump_command(Arguments& arguments, const Target& target) {
  return print(ask(arguments, target, "dump" + then(arguments.required_word("UNIT"))));
}

int shutdown_command(Arguments& arguments, const Target& target) {
  return print(ask(arguments, target, "shutdown"));
}

int get_command(Arguments& arguments, const Target& target) {
  const std::optional<std::string> slot = arguments.option("--slot");
  const std::string output =
      ask(arguments, target, "show-option" + then(arguments.word().value_or("*")) + then(slot));
  const std::string text = control::read_pyon_text(output).value_or(control::PyonText{}).text;
  fmt::print("{}\n", join(safe_lines(text), "\n"));
  return 0;
}

int set_command(Arguments& arguments, const Target& target) {
  const std::optional<std::string> slot = arguments.option("--slot");
  const bool reset = arguments.flag("--default");
  const std::string first = arguments.required_word("NAME");
  const std::size_t equals = reset ? std::string::npos : first.find('=');
  const std::string name = first.substr(0, equals);
  std::string value = reset                         ? ""
                      : equals != std::string::npos ? first.substr(equals + 1)
                                                    : arguments.required_word("VALUE");
  const config::Option* option = config::find_option(name);
  // The daemon would take a relative path from its configuration's folder.
  if (option != nullptr && option->type == config::Type::kPath && !value.empty()) {
    value = fs::absolute(value).lexically_normal();
  }
  ask(arguments, target,
      (slot ? "slot-options" + then(slot) : "options") + then(name + (reset ? "!" : "=" + value)));
  if (option != nullptr && config::is_unused(*option)) {
    fmt::print("{} is saved, but Pleat does not use it\n", option->name);
  } else if (option != nullptr && option->applies == config::Applies::kAtStart) {
    fmt::print("{} is saved. Restart pleatd for it to take effect\n", option->name);
  }
  return 0;
}

}  // namespace pleat
