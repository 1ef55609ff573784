// Command lines, parsed by CLI11. Its header is slow to compile, so only one file includes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat {

/// Returns what `body` does, or prints what it throws after the program's name and returns 1, or 2 for a
/// UsageError.
int run_program(std::string_view name, const std::function<int()>& body);

/// Throws a UsageError about the option `name`.
std::int64_t whole_number(std::string_view name, std::string_view text, std::int64_t least,
                          std::int64_t most);

enum class Need { kOptional, kRequired };

/// Say what the command takes and where each value goes, then parse. Names include their dashes.
class CommandLine {
 public:
  using Take = std::function<void(const std::string&)>;

  /// Without the program's name. "-h" stands for "--help".
  explicit CommandLine(std::vector<std::string> words);
  ~CommandLine();

  /// `names` may be several, as in "-f,--follow".
  void flag(const std::string& names, const std::function<void()>& on_given);
  void flag(const std::string& names, bool& target) {
    flag(names, [&target] { target = true; });
  }

  /// `take` is called with each value that is given. An Error from it becomes a UsageError.
  void option(const std::string& name, Take take, Need need = Need::kOptional);

  template <typename Text>
  void text(const std::string& name, Text& target, Need need = Need::kOptional) {
    option(
        name, [&target](const std::string& value) { target = value; }, need);
  }

  template <typename Number>
  void number(const std::string& name, Number& target, std::int64_t least, std::int64_t most,
              Need need = Need::kOptional) {
    option(
        name,
        [=, &target](const std::string& value) { target = Number(whole_number(name, value, least, most)); },
        need);
  }

  /// The next argument that is not an option. `name`, such as "DIR", is for the error.
  template <typename Text>
  void word(const std::string& name, Text& target, Need need = Need::kRequired) {
    add_word(
        name, [&target](const std::string& value) { target = value; }, need);
  }

  /// The same, but `take` is called with it.
  void add_word(const std::string& name, Take take, Need need);

  /// Throws UsageError, also for an argument that nothing takes.
  void parse();
  /// The same, but returns those arguments.
  std::vector<std::string> parse_known();
  /// The same, but returns only further words, and refuses unknown options.
  std::vector<std::string> parse_with_more_words();

 private:
  struct State;

  std::vector<std::string> parse(const std::function<bool(const std::string&)>& may_remain);

  std::unique_ptr<State> state_;
};

/// The one of `choices` that `word` is, in any letter case. Throws a UsageError about the option `name`.
std::string one_of(std::string_view name, std::string_view word, const std::vector<std::string>& choices);

/// The member of `commands` with that `name`. Throws a UsageError that suggests another.
template <typename Commands>
auto find_command(const Commands& commands, const std::string& name) {
  std::vector<std::string> names;
  for (const auto& command : commands) {
    if (command.name == name) {
      return command;
    }
    names.emplace_back(command.name);
  }
  const std::optional<std::string> meant = closest_match(name, names);
  throw UsageError("there is no command '{}'{}", printable(name, 40),
                   meant ? "; did you mean " + *meant + "?" : "");
}

}  // namespace pleat
