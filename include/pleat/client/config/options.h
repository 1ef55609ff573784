// The one table of the daemon's options. config.xml, the flags, --help and --print all come from it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pleat::config {

enum class Type { kText, kSecret, kBool, kInteger, kChoice, kPath, kPasskey, kIntegerList, kUrlList };

/// A slot option is the default for every slot when it stands outside one.
enum class Scope { kDaemon, kSlot };

/// Options that choose code, trust, paths or the sandbox can be set only through a file, a flag or
/// control.sock.
enum class Reach { kNetwork, kLocal };

enum class Applies { kLive, kAtStart };

struct Option {
  std::string_view name;
  Type type;
  Scope scope;
  std::string_view default_value;
  std::string_view help;
  /// For kChoice, separated by spaces.
  std::string_view choices{};
  std::int64_t least = 0;
  std::uint64_t most = INT32_MAX;
  Reach reach = Reach::kNetwork;
  Applies applies = Applies::kLive;
  /// For a value with a grammar of its own: returns its standard spelling, or throws an Error with an
  /// example.
  std::string (*check)(const Option& option, std::string_view value) = nullptr;
};

/// Those that have an effect.
std::span<const Option> options();
/// FAHClient's other options, which take any value and do nothing. The help, if any, says why.
std::span<const Option> unused_options();
bool is_unused(const Option& option);
/// Looks in both tables. Ignores letter case, takes "_" for "-", and knows version 8's names.
const Option* find_option(std::string_view name);
/// The same, but throws an Error that suggests a name.
const Option& option_named(std::string_view name);
/// "unknown option 'x'; did you mean 'y'?"
std::string describe_unknown_option(std::string_view name);

/// The value in its standard spelling. Throws an Error that names the option and says what it takes.
std::string check_value(const Option& option, std::string_view value);

/// The same for a value that is being set now. It also refuses one that would not take effect in full, which
/// in a file only gets a warning.
std::string check_new_value(const Option& option, std::string_view value);

/// Whether it can have any effect in a slot of that kind.
bool suits_cpu(const Option& option);
bool suits_gpu(const Option& option);

}  // namespace pleat::config
