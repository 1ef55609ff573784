// The grammars, the calendar and the thermostat. rules_test.cpp has the rules at work.
#include <cmath>
#include <random>

#include <gmock/gmock.h>

#include "pleat/base/error.h"
#include "pleat/client/config/options.h"
#include "pleat/client/engine/thermostat.h"
#include "pleat/system/net/http_client.h"

#include "src/client/engine/rules/calendar.h"

namespace pleat::engine {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

WallTime at(const std::string& day_and_time) {
  return parse_iso("2026-" + day_and_time + ":00Z").value();
}

const host::TimeZone kUtc;
/// 29 March and 25 October are Sundays.
const host::TimeZone kBerlin{{{WallTime::min(), 1h}, {at("03-29T01:00"), 2h}, {at("10-25T01:00"), 1h}}};

Duration week_of(std::string_view schedule) {
  return Calendar(config::parse_schedule(schedule), kUtc).open_time(at("01-07T12:34"), at("01-14T12:34"));
}

TEST(Bandwidth, HoldsItsRateSavesNoneUpAndFollowsAChange) {
  net::RateLimit limit;
  std::chrono::steady_clock::time_point now(std::chrono::hours(1));
  const auto seconds_for_a_megabyte = [&](std::uint64_t rate) {
    limit.set(rate);
    const auto start = now += std::chrono::hours(1);
    for (int piece = 0; piece < 1000; ++piece) {
      now = std::max(now, limit.reserve(1000, now));
    }
    return std::chrono::duration<double>(now - start).count();
  };

  EXPECT_NEAR(seconds_for_a_megabyte(10'000), 100, 0.5);
  EXPECT_NEAR(seconds_for_a_megabyte(50'000), 20, 0.5);
  EXPECT_EQ(seconds_for_a_megabyte(0), 0);
}

TEST(Grammar, ABadValueGetsAnExample) {
  const std::map<std::string, std::pair<std::string, std::vector<std::string>>> cases{
      {"schedule",
       {"Mon-Fri 22:00-07:00; Sat,Sun",
        {"weekdays", "Mo", "Mon-", "22:00", "22-07", "25:00-07:00", "10:60-11:00", "9:00-9:00", "24:00-01:00",
         "Mon 1:00-2:00 Tue", ";", "Mon-Tue-Wed", "10:00-"}}},
      {"max-upload-rate", {"500K", {"fast", "10", "-1", "5Mb", "1.2.3M", "K", "1e9", "5000G"}}},
      {"max-temperature", {"such as 75", {"hot", "5", "167", "75.5"}}},
      {"gpu-usage", {"such as 50", {"0", "9", "101", "half", "%"}}},
      {"pause-while-running", {"Hades.exe", {"/usr/bin/blender", R"(C:\Hades.exe)"}}},
      {"hook", {"/usr/local/bin", {"notify", "/bin/echo 'open", "''"}}}};
  for (const auto& [name, example_and_values] : cases) {
    for (const std::string& value : example_and_values.second) {
      const config::Option& option = *config::find_option(name);
      EXPECT_THAT([&] { config::check_value(option, value); },
                  ThrowsMessage<Error>(AllOf(HasSubstr(name), HasSubstr(example_and_values.first))))
          << value;
    }
  }
}

TEST(Grammar, RatesNamesAndCommands) {
  EXPECT_EQ(config::parse_rate("", "0"), 0);
  EXPECT_EQ(config::parse_rate("", "2048"), 2048);
  EXPECT_EQ(config::parse_rate("", "500k"), 500 << 10);
  EXPECT_EQ(config::parse_rate("", "1.5 MiB/s"), 3 << 19);
  EXPECT_THAT(config::parse_program_names("World of Goo.exe, obs;"), ElementsAre("World of Goo.exe", "obs"));
  EXPECT_THAT(config::parse_program_names("steam obs"), ElementsAre("steam obs", "steam", "obs"));
  EXPECT_THAT(config::parse_command(R"('/my bin/tell'  --to="A B" '' $HOME;)"),
              ElementsAre("/my bin/tell", "--to=A B", "", "$HOME;"));
}

TEST(Calendar, CountsEachHourOnce) {
  EXPECT_EQ(week_of(""), 168h);
  EXPECT_EQ(week_of("22:00-07:00"), 7 * 9h);
  EXPECT_EQ(week_of("friday - MON"), 4 * 24h);
  EXPECT_EQ(week_of("Tue, Thu 9:00-12:00, 11:00-24:00"), 2 * 15h);
  EXPECT_EQ(week_of("Sun 23:00-01:30"), 150min);
  EXPECT_EQ(week_of("Mon-Fri 22:00-07:00; Sat,Sun"), 4 * 9h + 2h + 48h);
}

TEST(Calendar, AWindowBelongsToTheDayOnWhichItBegins) {
  const config::Schedule schedule = config::parse_schedule("Mon-Fri 22:00-07:00; Sat,Sun");
  const Calendar calendar(schedule, kBerlin);

  EXPECT_FALSE(calendar.is_open(at("01-05T02:00"))) << "early on Monday";
  EXPECT_TRUE(calendar.is_open(at("01-06T02:00")));
  EXPECT_EQ(calendar.next_change(at("01-05T02:00")), at("01-05T21:00"));
  EXPECT_EQ(calendar.local_time(at("01-05T21:00")), "Mon 22:00");
  EXPECT_EQ(calendar.next_change(at("01-09T21:00")), at("01-11T23:00")) << "Friday night to Sunday's end";
  EXPECT_EQ(Calendar(config::parse_schedule("Mon-Sun"), kBerlin).next_change(at("03-28T00:00")),
            std::nullopt);
}

TEST(Calendar, FollowsTheLocalClockThroughDaylightSaving) {
  const config::Schedule nights = config::parse_schedule("22:00-07:00");
  EXPECT_EQ(Calendar(nights, kBerlin).open_time(at("03-28T12:00"), at("03-29T12:00")), 8h);
  EXPECT_EQ(Calendar(nights, kBerlin).open_time(at("10-24T12:00"), at("10-25T12:00")), 10h);
  EXPECT_EQ(Calendar(nights, kBerlin).next_change(at("03-28T23:00")), at("03-29T05:00"));

  const config::Schedule from_the_gap = config::parse_schedule("Sun 02:30-04:00");
  EXPECT_EQ(Calendar(from_the_gap, kBerlin).next_change(at("03-28T12:00")), at("03-29T01:00"));
  const config::Schedule in_the_gap = config::parse_schedule("Sun 02:15-02:45");
  EXPECT_EQ(Calendar(in_the_gap, kBerlin).next_change(at("03-23T12:00")), at("04-05T00:15"));
  EXPECT_EQ(Calendar(in_the_gap, kBerlin).open_time(at("10-24T12:00"), at("10-25T12:00")), 1h);
}

/// A chip on a cooler, with a sensor that counts whole degrees, flickers and is a second late.
class Card {
 public:
  /// The degrees by which full load heats each, and the cooler's time constant.
  Card(double chip_c, double cooler_c, double cooler_s)
      : chip_c_(chip_c), cooler_c_(cooler_c), cooler_s_(cooler_s) {}

  struct Span {
    double coolest = 1e3;
    double hottest = 0;
    int least = 100;
    int most = 0;
  };

  Span run(Duration time, int target, int ceiling = 100) {
    Span span;
    for (const MonoTime end = now_ + time; now_ < end; now_ += 1s) {
      const double sensed = std::round(room_c + chip_ + cooler_ + noise_(random_));
      const int usage = thermostat.overheated() ? 0 : std::min(ceiling, thermostat.usage_percent());
      chip_ += (chip_c_ * usage / 100 - chip_) * 0.5;
      cooler_ += (cooler_c_ * usage / 100 - cooler_) / cooler_s_;
      thermostat.observe(sensed, target, ceiling, now_);
      const double real = room_c + chip_ + cooler_;
      span = {std::min(span.coolest, real), std::max(span.hottest, real), std::min(span.least, usage),
              std::max(span.most, usage)};
    }
    return span;
  }

  Thermostat thermostat;
  double room_c = 30;

 private:
  double chip_c_;
  double cooler_c_;
  double cooler_s_;
  double chip_ = 0;
  double cooler_ = 0;
  MonoTime now_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): the test must be repeatable.
  std::uniform_real_distribution<double> noise_{-0.7, 0.7};
};

TEST(Thermostat, HoldsAnyCardAtItsTargetWithoutSwinging) {
  for (Card card : {Card(15, 40, 60), Card(30, 50, 20), Card(5, 60, 180), Card(35, 15, 40)}) {
    EXPECT_LT(card.run(15min, 65).hottest, 70);

    const Card::Span settled = card.run(1h, 65);
    EXPECT_GT(settled.coolest, 63.5);
    EXPECT_LT(settled.hottest, 66.5);
    EXPECT_LE(settled.most - settled.least, 6);

    card.room_c += 8;
    card.run(10min, 65);
    EXPECT_LT(card.run(10min, 65).hottest, 66.5);
  }
}

TEST(Thermostat, LeavesACoolCardAloneAndHasNotWoundUpMeanwhile) {
  Card card(15, 40, 60);
  EXPECT_EQ(card.run(1h, 100).least, 100);
  EXPECT_EQ(card.run(1h, 75, 40).least, 40);
  EXPECT_LT(card.run(1h, 75).hottest, 79);
}

TEST(Thermostat, RestsACardThatTheLeastUsageCannotCool) {
  Card card(15, 40, 60);
  card.room_c = 70;
  card.run(5min, 60);
  EXPECT_EQ(card.run(1h, 60).most, 0);

  card.room_c = 30;
  card.run(15min, 60);
  EXPECT_GT(card.run(1min, 60).least, 45);
}

}  // namespace
}  // namespace pleat::engine
