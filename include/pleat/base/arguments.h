// Takes a command line apart, for the programs that have subcommands.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/error.h"

namespace pleat {

/// The command line was wrong; programs exit with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Returns what `body` does, or prints what it throws after the program's name and returns 1, or 2 for a
/// UsageError.
int run_program(std::string_view name, const std::function<int()>& body);

/// Each call removes what it finds. Take the options first, then the words, then call finish().
class Arguments {
 public:
  /// Skips the program's name.
  Arguments(int argc, const char* const* argv);

  /// Whether `--name` is present. Names include their dashes.
  bool flag(std::string_view name);
  /// The value of `--name VALUE` or `--name=VALUE`.
  std::optional<std::string> option(std::string_view name);
  std::string required_option(std::string_view name);
  std::optional<std::int64_t> integer_option(std::string_view name, std::int64_t least, std::int64_t most);

  /// The first argument that is not an option.
  std::optional<std::string> word();
  /// `what` names the word in the error, such as "DIR".
  std::string required_word(std::string_view what);

  /// For a program that reads the rest in its own way.
  const std::vector<std::string>& rest() const { return left_; }
  /// Throws if anything is left.
  void finish() const;

 private:
  std::vector<std::string> left_;
  std::vector<std::string> known_;
};

}  // namespace pleat
