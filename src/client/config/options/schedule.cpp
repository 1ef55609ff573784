#include <algorithm>
#include <array>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/config/desktop.h"

namespace pleat::config {
namespace {

using namespace std::chrono_literals;
using std::chrono::minutes;

constexpr minutes kDay = 24h;
constexpr int kDaysInWeek = 7;
constexpr minutes kWeek = kDay * kDaysInWeek;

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

}  // namespace pleat::config
