// The commands about the conversation itself: pushes, variables and expressions.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/control/pyon.h"

#include "messages.h"
#include "shell.h"

namespace pleat::control {
namespace {

constexpr std::size_t kMaxUpdates = 32;
constexpr std::size_t kMaxVariables = 32;

double number(const std::string& word) {
  const std::optional<double> value = parse_number<double>(trim(word));
  if (!value || !std::isfinite(*value)) {
    throw Error("'{}' is not a number", printable(word, 40));
  }
  return *value;
}

Duration seconds_between(const std::string& word, double least, double most) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(std::clamp(number(word), least, most)));
}

int update_id(const std::string& word) {
  const std::optional<int> id = parse_number<int>(word);
  if (!id) {
    throw Error("an update's id is a whole number, not '{}'", printable(word, 40));
  }
  return *id;
}

void refuse_in_update(const Shell& shell, std::string_view name) {
  if (shell.current_update != nullptr) {
    throw Error("{} cannot be used in an update", name);
  }
}

std::string run_updates(Shell& shell, const Words& words) {
  refuse_in_update(shell, "updates");
  const std::string& verb = words[0];
  std::string output;
  if (verb == "add" && words.size() >= 4) {
    const int id = update_id(words[1]);
    if (shell.updates.size() >= kMaxUpdates && !shell.updates.contains(id)) {
      throw Error("a connection may have {} updates; remove one with updates del", kMaxUpdates);
    }
    const Duration period = seconds_between(words[2], 0.25, 1e7);
    shell.updates[id] = {period, join({words.begin() + 3, words.end()}, " "), shell.now};
  } else if (verb == "del" && words.size() == 2) {
    shell.updates.erase(update_id(words[1]));
  } else if (verb == "clear") {
    shell.updates.clear();
  } else if (verb == "reset") {
    for (auto& [id, update] : shell.updates) {
      update = {update.period, update.expression, shell.now};
    }
  } else if (verb == "list") {
    for (const auto& [id, update] : shell.updates) {
      output += fmt::format("{} {:g} {}\n", id, std::chrono::duration<double>(update.period).count(),
                            printable(update.expression));
    }
  } else {
    throw Error("updates takes add ID RATE EXPRESSION, del ID, list, clear or reset");
  }
  return output;
}

std::string run_log_updates(Shell& shell, const Words& words) {
  if (words[0] == "stop") {
    shell.log.reset();
  } else if (words[0] == "start" || words[0] == "restart" || words[0] == "tail") {
    shell.log.emplace(words[0] == "tail" ? LogFeed::From::kTail : LogFeed::From::kStart);
  } else {
    throw Error("log-updates takes start, restart, tail or stop");
  }
  return "";
}

std::string run_help(Shell& shell, const Words& words) {
  std::string text;
  for (const Command* command : shell.commands()) {
    if (words.empty() || words[0] == command->name) {
      text +=
          fmt::format("  {:<44} {}\n", fmt::format("{} {}", command->name, command->usage), command->help);
    }
  }
  return text.empty() ? fmt::format("ERROR: unknown command or variable '{}'\n", printable(words[0], 80))
                      : text;
}

std::string run_eval(Shell& shell, const Words& words) {
  std::string text;
  for (const std::string& word : words) {
    text += shell.expand(word, Escapes::kEval);
  }
  return text;
}

std::string run_set(Shell& shell, const Words& words) {
  if (words[0].size() + words[1].size() > kMaxCommandBytes ||
      (shell.variables.size() >= kMaxVariables && !shell.variables.contains(words[0]))) {
    throw Error("a connection may have {} variables of {} bytes", kMaxVariables, kMaxCommandBytes);
  }
  shell.variables[words[0]] = words[1];
  return "";
}

std::string run_unset(Shell& shell, const Words& words) {
  shell.variables.erase(words[0]);
  return "";
}

std::string run_sleep(Shell& shell, const Words& words) {
  refuse_in_update(shell, "sleep");
  shell.sleep_until = std::max(shell.sleep_until, shell.now) + seconds_between(words[0], 0, 1e7);
  return "";
}

std::string run_exit(Shell& shell, const Words& /*none*/) {
  refuse_in_update(shell, "exit");
  shell.quitting = true;
  return "";
}

/// The session takes a line that starts with auth, so this is reached only inside an expression.
std::string run_nested_auth(Shell& /*shell*/, const Words& /*password*/) {
  throw Error("auth must start its line");
}

bool is_true(const std::string& word) {
  return parse_bool(word).value_or(!trim(word).empty());
}

std::string truth(bool value) {
  return value ? "true" : "false";
}

std::string run_if(Shell& shell, const Words& words) {
  const std::size_t chosen = is_true(shell.expand(words[0])) ? 1 : 2;
  return chosen < words.size() ? shell.expand(words[chosen], Escapes::kEval) : "";
}

std::string run_less(Shell& /*shell*/, const Words& words) {
  const std::optional<double> left = parse_number<double>(words[0]);
  const std::optional<double> right = parse_number<double>(words[1]);
  return truth(left && right ? *left < *right : words[0] < words[1]);
}

template <typename Operation>
std::string run_arithmetic(Shell& /*shell*/, const Words& words) {
  const double result = Operation()(number(words[0]), number(words[1]));
  if (!std::isfinite(result)) {
    throw Error("the result is not a number");
  }
  return fmt::format("{}", result);
}

std::string run_date(Shell& /*shell*/, const Words& words) {
  return words.empty() ? format_iso(wall_now()) : format_time(wall_now(), words[0].c_str());
}

std::string run_heartbeat(Shell& shell, const Words& /*none*/) {
  return pyon_message("heartbeat", std::to_string(shell.heartbeats++));
}

std::string run_rights(Shell& shell, const Words& /*none*/) {
  constexpr EnumNames<Rights, 7> kNames{
      {"none", "stranger", "watcher", "console", "operator", "authenticated", "owner"}};
  return pyon_message("rights", pyon_string(kNames.of(shell.rights)));
}

// clang-format off
constexpr auto kSessionCommands = std::to_array<Command>({
  {"auth", "PASSWORD", 1, kAnyCount, "Give the password", run_nested_auth, Command::kOpen},
  {"rights", "", 0, 0, "What this connection may do", run_rights, Command::kOpen},
  {"help", "[NAME]", 0, 1, "List the commands", run_help, Command::kOpen},
  {"exit", "", 0, 0, "Close the connection", run_exit, Command::kOpen},
  {"quit", "", 0, 0, "The same", run_exit, Command::kOpen},
  {"updates", "add ID RATE EXPR|del ID|list|clear|reset", 1, kAnyCount, "Push an expression whenever it changes", run_updates, Command::kLazy},
  {"log-updates", "start|restart|tail|stop", 1, 1, "Push the log, then what is added to it", run_log_updates},
  {"heartbeat", "", 0, 0, "A number that rises with each call", run_heartbeat},
  {"uptime", "", 0, 0, "How long the daemon has run", [](Shell& shell, const Words&) { return v7_uptime(shell.now - shell.surroundings.started); }},
  {"date", "[FORMAT]", 0, 1, "The time in UTC; FORMAT is strftime's", run_date},
  {"eval", "EXPR...", 0, kAnyCount, "Expand the words and run them together", run_eval, Command::kLazy},
  {"set", "NAME VALUE", 2, 2, "Set a variable of this connection", run_set},
  {"unset", "NAME", 1, 1, "Remove a variable", run_unset},
  {"clear", "", 0, 0, "Clear the terminal", [](Shell&, const Words&) { return std::string("\x1b[H\x1b[2J"); }},
  {"sleep", "SECONDS", 1, 1, "Hold the prompt back", run_sleep},
  {"if", "CONDITION THEN [ELSE]", 2, 3, "Expand one of two words", run_if, Command::kLazy},
  {"not", "A", 1, 1, "The opposite", [](Shell&, const Words& words) { return truth(!is_true(words[0])); }},
  {"eq", "A B", 2, 2, "Whether they are equal", [](Shell&, const Words& words) { return truth(words[0] == words[1]); }},
  {"neq", "A B", 2, 2, "Whether they differ", [](Shell&, const Words& words) { return truth(words[0] != words[1]); }},
  {"less", "A B", 2, 2, "Whether A comes before B", run_less},
  {"add", "A B", 2, 2, "The sum", run_arithmetic<std::plus<>>},
  {"sub", "A B", 2, 2, "The difference", run_arithmetic<std::minus<>>},
  {"mul", "A B", 2, 2, "The product", run_arithmetic<std::multiplies<>>},
  {"div", "A B", 2, 2, "The quotient", run_arithmetic<std::divides<>>},
  {"error", "[TEXT...]", 0, kAnyCount, "An error message with that text", [](Shell&, const Words& words) { return error_message(join(words, " ")); }},
});
// clang-format on

}  // namespace

std::span<const Command> session_commands() {
  return kSessionCommands;
}

}  // namespace pleat::control
