// The options for sharing the machine with its user.
#include <algorithm>
#include <cmath>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/desktop.h"

#include "option_tables.h"

namespace pleat::config {
namespace {

using enum Type;
using enum Scope;

constexpr double kLeastRate = 1 << 10;
constexpr double kMostRate = 1e12;

/// Refuses what no text option may hold.
std::string plain_text(const Option& option, std::string_view text) {
  return check_value({option.name, kText, option.scope, "", ""}, text);
}

std::string check_schedule(const Option& /*option*/, std::string_view text) {
  parse_schedule(text);
  return join(split(text), " ");
}

std::string check_rate(const Option& option, std::string_view text) {
  parse_rate(option.name, text);
  return std::string(text);
}

std::string check_temperature(const Option& option, std::string_view text) {
  const int degrees = parse_number<int>(text).value_or(-1);
  if (degrees != 0 && (degrees < 30 || degrees > 110)) {
    throw Error("{} must be whole degrees Celsius from 30 to 110, such as 75, or 0 for none, not '{}'",
                option.name, printable(text, 80));
  }
  return std::to_string(degrees);
}

std::string check_percent(const Option& option, std::string_view text) {
  const int percent =
      parse_number<int>(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0))).value_or(0);
  if (percent < option.least || percent > 100) {
    throw Error("{} must be a whole number from {} to 100, such as 50, not '{}'", option.name, option.least,
                printable(text, 80));
  }
  return std::to_string(percent);
}

std::string check_programs(const Option& option, std::string_view text) {
  std::string list = plain_text(option, join(split(text), " "));
  parse_program_names(list);
  return list;
}

std::string check_command(const Option& option, std::string_view text) {
  parse_command(text);
  return plain_text(option, text);
}

}  // namespace

std::uint64_t parse_rate(std::string_view name, std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string_view unit = trim(text.substr(digits));
  double rate = parse_number<double>(text.substr(0, digits)).value_or(-1);
  if (const std::size_t power = std::string_view("kmg").find(to_lower(unit.substr(0, 1)));
      !unit.empty() && power != std::string_view::npos) {
    rate *= std::pow(1024.0, static_cast<double>(power + 1));
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  // A small b would be bits.
  const bool in_bytes = unit.empty() || unit == "B" || unit == "B/s" || unit == "/s";
  if (!in_bytes || (rate != 0 && (rate < kLeastRate || rate > kMostRate))) {
    throw Error("{} must be bytes a second from 1K up, such as 500K or 2M, or 0 for no limit, not '{}'", name,
                printable(text, 80));
  }
  return static_cast<std::uint64_t>(rate);
}

std::vector<std::string> parse_program_names(std::string_view text) {
  std::vector<std::string> names = split(text, ",;");
  if (const std::vector<std::string> words = split(text);
      text.find_first_of(",;") == std::string_view::npos && words.size() > 1) {
    names.insert(names.end(), words.begin(), words.end());
  }
  for (std::string& name : names) {
    name = std::string(trim(name));
    if (name.find_first_of("/\\") != std::string::npos) {
      throw Error("pause-while-running takes names without folders, such as 'blender, Hades.exe', not '{}'",
                  printable(name, 80));
    }
  }
  std::erase(names, "");
  return names;
}

std::vector<std::string> parse_command(std::string_view text) {
  std::vector<std::string> words;
  char quote = 0;
  bool in_word = false;
  for (const char letter : text) {
    if (quote == 0 && letter == ' ') {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) {
      words.emplace_back();
    }
    if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0 || (!words.empty() && !std::filesystem::path(words.front()).is_absolute())) {
    throw Error("hook {}: '{}'. Write it like '/usr/local/bin/tell-me --subject \"Pleat news\"'",
                quote != 0 ? "has a quote that is never closed" : "must start with a program's full path",
                // Its arguments may hold a token, and this goes to the log.
                printable(text.substr(0, text.find(' ')), 80));
  }
  return words;
}

std::vector<Option> desktop_options() {
  // clang-format off
  return {
    {"power", kChoice, kSlot, "full", "medium takes three quarters of the processors; light takes half, no GPU, and never the battery", "light medium full"},
    checked({"gpu-usage", kInteger, kSlot, "100", "The percentage of its time that a GPU folds", "", 10, 100}, check_percent),
    checked({"cpu-usage", kInteger, kSlot, "100", "The percentage of its time that a CPU slot folds", "", 1, 100}, check_percent),
    checked({"active-usage", kInteger, kSlot, "100", "A lower percentage for while someone is at the machine", "", 1, 100}, check_percent),
    checked({"max-temperature", kInteger, kSlot, "0", "Degrees Celsius that a GPU is held to; 0 for no limit", "", 0, 110}, check_temperature),
    {"blocking-sync", kChoice, kSlot, "auto", "Make a core sleep while it waits for the GPU; auto does on laptops and where processors are few", "auto true false"},
    {"fast-path", kBool, kSlot, "true", "Fold on CUDA with Pleat's own kernels where a unit allows; false for OpenMM's alone"},
    checked({"schedule", kText, kSlot, "", "When to fold, in local time, such as Mon-Fri 22:00-07:00; Sat,Sun"}, check_schedule),
    checked({"pause-while-running", kText, kSlot, "", "Programs to pause for, between commas"}, check_programs),
    {"yield-gpu", kBool, kSlot, "false", "Pause while another program keeps the slot's GPU busy"},
    checked({"yield-gpu-percent", kInteger, kSlot, "25", "The load from other programs that counts as busy", "", 1, 100}, check_percent),
    {"idle", kBool, kSlot, "false", "Fold only while nobody is at the machine"},
    {"idle-seconds", kInteger, kSlot, "300", "Seconds without input after which nobody counts as being at the machine"},
    {"pause-on-battery", kBool, kSlot, "true", "Pause while the machine runs on its battery"},
    {"disable-sleep-when-active", kBool, kSlot, "false", "Keep the machine awake while folding on mains power"},
    checked({"max-download-rate", kText, kSlot, "0", "Bytes a second, such as 500K or 2M; 0 for no limit"}, check_rate),
    checked({"max-upload-rate", kText, kSlot, "0", "Bytes a second, such as 500K or 2M; 0 for no limit"}, check_rate),
    checked({"hook", kText, kSlot, "", "A program to run when a unit ends, a slot fails, or an alert starts or ends"}, check_command, Reach::kLocal),
  };
  // clang-format on
}

}  // namespace pleat::config
