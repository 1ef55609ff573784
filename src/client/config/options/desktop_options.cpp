// The options for sharing the machine with its user.
#include <algorithm>
#include <array>
#include <cmath>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/desktop.h"

#include "option_tables.h"

namespace pleat::config {
namespace {

using namespace std::chrono_literals;
using std::chrono::minutes;
using enum Type;
using enum Scope;

constexpr minutes kDay = 24h;
constexpr int kDaysInWeek = 7;
constexpr minutes kWeek = kDay * kDaysInWeek;
constexpr double kLeastRate = 1 << 10;
constexpr double kMostRate = 1e12;

[[noreturn]] void refuse_schedule(std::string_view part, std::string_view cause) {
  throw Error("schedule cannot be read: '{}' {}. Write it like 'Mon-Fri 22:00-07:00; Sat,Sun'",
              printable(part, 80), cause);
}

int parse_day(std::string_view word) {
  constexpr std::array<std::string_view, kDaysInWeek> kNames{"monday", "tuesday",  "wednesday", "thursday",
                                                             "friday", "saturday", "sunday"};
  for (int day = 0; day < kDaysInWeek; ++day) {
    if (word.size() >= 3 && kNames.at(day).starts_with(to_lower(word))) {
      return day;
    }
  }
  refuse_schedule(word, "is not a day from Mon to Sun");
}

minutes parse_time(std::string_view word) {
  const std::size_t colon = word.find(':');
  if (colon <= 2 && word.size() == colon + 3) {
    const auto hour = parse_number<unsigned>(word.substr(0, colon));
    const auto minute = parse_number<unsigned>(word.substr(colon + 1));
    if (hour && minute && *minute < 60 && minutes(*hour * 60 + *minute) <= kDay) {
      return minutes(*hour * 60 + *minute);
    }
  }
  refuse_schedule(word, "is not a time from 00:00 to 24:00");
}

/// Splits at commas and spaces, but keeps "Mon - Fri" together.
std::vector<std::string> schedule_items(std::string_view rule) {
  std::vector<std::string> items;
  for (const std::string& word : split(rule, " \t\r\n,")) {
    if (!items.empty() && (items.back().ends_with('-') || word.starts_with('-'))) {
      items.back() += word;
    } else {
      items.push_back(word);
    }
  }
  return items;
}

Schedule::Window parse_hours(const std::string& item) {
  const std::size_t dash = item.find('-');
  if (dash == std::string::npos) {
    refuse_schedule(item, "is not a range of times");
  }
  const minutes begin = parse_time(item.substr(0, dash));
  const minutes end = parse_time(item.substr(dash + 1));
  if (begin == end || begin == kDay) {
    refuse_schedule(item, begin == end ? "ends when it begins" : "begins when the day is over");
  }
  return {begin, end > begin ? end : end + kDay};
}

/// Adds the windows of "DAYS HOURS", where either may be left out.
void add_rule(std::string_view rule, std::vector<Schedule::Window>& windows) {
  std::vector<int> days;
  std::vector<Schedule::Window> hours;
  for (const std::string& item : schedule_items(rule)) {
    if (item.front() >= '0' && item.front() <= '9') {
      hours.push_back(parse_hours(item));
      continue;
    }
    const std::size_t dash = item.find('-');
    const int first = parse_day(item.substr(0, dash));
    const int last = dash == std::string::npos ? first : parse_day(item.substr(dash + 1));
    if (!hours.empty()) {
      refuse_schedule(item, "follows a time, so it needs a semicolon before it");
    }
    for (int day = first; day <= (last < first ? last + kDaysInWeek : last); ++day) {
      days.push_back(day % kDaysInWeek);
    }
  }
  if (days.empty() && !hours.empty()) {
    days = {0, 1, 2, 3, 4, 5, 6};
  }
  if (hours.empty()) {
    hours = {{0min, kDay}};
  }
  for (const int day : days) {
    for (const auto& [begin, end] : hours) {
      windows.push_back({day * kDay + begin, std::min(day * kDay + end, kWeek)});
      if (day * kDay + end > kWeek) {
        windows.push_back({0min, day * kDay + end - kWeek});
      }
    }
  }
}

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

Option checked(Option option, std::string (*check)(const Option&, std::string_view)) {
  option.check = check;
  return option;
}

}  // namespace

Schedule parse_schedule(std::string_view text) {
  std::vector<Schedule::Window> windows;
  for (const std::string& rule : split(text, ";")) {
    add_rule(rule, windows);
  }
  if (windows.empty() && !trim(text).empty()) {
    refuse_schedule(text, "names no day and no time");
  }
  std::ranges::sort(windows);
  Schedule schedule;
  for (const Schedule::Window& window : windows) {
    if (!schedule.windows.empty() && window.begin <= schedule.windows.back().end) {
      schedule.windows.back().end = std::max(schedule.windows.back().end, window.end);
    } else {
      schedule.windows.push_back(window);
    }
  }
  return schedule;
}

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
  if (quote != 0 || (!words.empty() && !words.front().starts_with('/'))) {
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
    checked({"hook", kText, kSlot, "", "A program to run when a unit ends or a slot fails", "", 0, 0, Reach::kLocal}, check_command),
  };
  // clang-format on
}

}  // namespace pleat::config
