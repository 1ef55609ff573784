// The rules for sharing a desktop, over simulated days, on one slot whose core obeys.
#include <gmock/gmock.h>

#include "pleat/client/engine/slot_plan.h"

#include "support/engine_driver.h"

namespace pleat::engine {
namespace {

using coreapi::Task;
using testing::HasSubstr;
using testing::StartsWith;

class Guest : public testing::Test {
 protected:
  Guest() { engine_.now.wall = parse_iso("2026-03-27T12:00:00Z").value(); }  // A Friday.

  /// With a server that has a unit for each request.
  void configure(const config::Values& options) {
    spec_.rules = config::to_settings({.values = options}).automatic_slot.gpu_rules;
    send(Configured{{}, {spec_}});
  }

  void sense(const std::function<void(Surroundings&)>& change) {
    change(surroundings_);
    send(Sensed{surroundings_});
  }

  void send(const Event& event) {
    std::vector<Event> events{event};
    for (std::size_t i = 0; i < events.size(); ++i) {
      Step next = step(std::move(engine_.state), Event(events[i]), engine_.now);
      engine_.state = std::move(next.state);
      engine_.wake_at = next.effects.wake_at;
      needs_ = next.effects.needs.empty() ? needs_ : next.effects.needs.at(0);
      failures_ += static_cast<int>(next.effects.failures.size());
      for (const Change& change : next.effects.changes) {
        store(change);
      }
      for (const Action& action : next.effects.actions) {
        answer(action, events);
      }
    }
  }

  /// The engine hears only of what it asked for, so a rule that forgets its timer fails.
  void pass(Duration time, Duration stride = 1min) {
    for (const MonoTime end = engine_.now.mono + time; engine_.now.mono < end;) {
      const MonoTime next = std::min({engine_.wake_at.value_or(end), end, engine_.now.mono + stride});
      const Duration leap = next - engine_.now.mono;
      engine_.now = {next, engine_.now.wall + leap};
      const double share = core_ ? usage_ / 100.0 : 0;
      steps_ += share * std::chrono::duration<double>(leap).count();
      if (heat_) {
        reading_.temperature_c = heat_(share);
      }
      if (core_) {
        report();
      }
      if (needs_.sensors) {
        send(SensorsRead{0, reading_});
      }
      if (engine_.wake_at.value_or(MonoTime::max()) <= next) {
        send(Tick{});
      }
    }
  }

  void restart(const config::Values& options) {
    engine_.state = {};
    core_.reset();
    send(Restored{{unit_}, {slot_}});
    configure(options);
  }

  std::string reason() const { return engine_.slot().reason.value_or(Reason{}).text; }
  double hours_folded() const { return steps_ / 3600; }

  EngineDriver engine_;
  SlotSpec spec_ = gpu_slot(0);
  Surroundings surroundings_;
  host::SensorReading reading_;
  std::function<double(double share)> heat_;
  /// A step takes a second at full usage.
  std::int64_t total_steps_ = 100 * 3600;
  Duration deadline_ = 1000h;
  std::optional<Duration> estimate_;
  bool extended_ = true;
  bool device_works_ = true;

  std::optional<RunId> core_;
  int usage_ = 100;
  double steps_ = 0;
  int self_tests_ = 0;
  int downloads_ = 0;
  int failures_ = 0;
  Needs needs_;
  RequestWork request_;
  UnitRecord unit_;
  SlotRecord slot_;
  std::vector<ClosedUnit> history_;

 private:
  void store(const Change& change) {
    if (const auto* unit = std::get_if<UnitRecord>(&change)) {
      unit_ = *unit;
    } else if (const auto* slot = std::get_if<SlotRecord>(&change)) {
      slot_ = *slot;
    } else if (const auto* closed = std::get_if<ClosedUnit>(&change);
               closed != nullptr && closed->outcome != Outcome::kWithdrawn) {
      history_.push_back(*closed);
    }
  }

  CoreProgressed progress(RunId run) const {
    const auto step = static_cast<std::int64_t>(steps_);
    return {run, {coreapi::Phase::kStepping, step, total_steps_, step}};
  }

  void report() { send(progress(*core_)); }

  static CoreExited exit(RunId run, coreapi::Outcome outcome) {
    return {.run = run, .verdict = coreapi::Verdict{outcome}, .has_result = true};
  }

  Event offer() {
    if (request_.excluded_projects.contains({})) {
      return RequestFailed{0, {Fault::kNoWork, {"nothing"}}};
    }
    UnitTerms terms = engine_.terms(std::to_string(++offers_));
    terms.assigned = engine_.now.wall;
    terms.deadline = engine_.now.wall + deadline_;
    terms.estimate = estimate_;
    terms.extended = extended_;
    return WorkOffered{0, terms};
  }

  void answer(const Action& action, std::vector<Event>& events) {
    using enum coreapi::Outcome;
    if (const auto* request = std::get_if<RequestWork>(&action)) {
      request_ = *request;
      events.push_back(offer());
    } else if (const auto* install = std::get_if<InstallCore>(&action)) {
      events.emplace_back(CoreInstalled{install->unit, {.native = true}});
    } else if (const auto* download = std::get_if<Download>(&action)) {
      ++downloads_;
      events.emplace_back(Downloaded{engine_.state.units.at(download->unit).terms});
    } else if (const auto* sending = std::get_if<Send>(&action)) {
      events.emplace_back(Sent{
          sending->unit, sending->delivery == Delivery::kDumped ? Outcome::kDumped : Outcome::kHandedBack});
    } else if (const auto* launch = std::get_if<LaunchCore>(&action); launch && launch->task == Task::kFold) {
      core_ = launch->run;
      usage_ = 100;
      events.emplace_back(progress(launch->run));
    } else if (launch != nullptr) {
      self_tests_ += launch->task == Task::kSelfTest ? 1 : 0;
      events.emplace_back(exit(launch->run, device_works_ ? kFinished : kDeviceFault));
    } else if (const auto* throttle = std::get_if<ThrottleCore>(&action)) {
      usage_ = throttle->percent;
    } else if (const auto* stop = std::get_if<StopCore>(&action)) {
      EXPECT_TRUE(needs_.delay_sleep) << "a sleep must wait for the checkpoint";
      core_.reset();
      events.emplace_back(exit(stop->run, device_works_ ? kInterrupted : kDeviceFault));
    }
  }

  int offers_ = 0;
};

TEST_F(Guest, ByDefaultItFoldsFlatOutAndLetsTheMachineSleep) {
  configure({});
  sense([](Surroundings& now) { now.presence = host::Presence{}; });
  pass(1h);

  EXPECT_EQ(hours_folded(), 1);
  EXPECT_EQ(needs_, (Needs{.sensors = true, .delay_sleep = true}));
  EXPECT_EQ(std::pair(request_.hours_per_week, request_.usage_percent), std::pair(168, 100));
}

TEST_F(Guest, ATimedPauseSurvivesARestartAndEndsByItself) {
  configure({});
  send(SetIntent{0, Intent::kPause, 2h});
  EXPECT_EQ(needs_, Needs{});
  pass(30min);
  restart({});

  EXPECT_EQ(reason(), "paused by user until Fri 14:00");
  EXPECT_EQ(engine_.slot().retry_in, 90min);
  pass(150min);
  EXPECT_EQ(hours_folded(), 1);
  EXPECT_EQ(slot_.intent, Intent::kFold);

  send(SetIntent{0, Intent::kPause, 1h});
  send(SetIntent{0, Intent::kPause});
  pass(2h);
  EXPECT_EQ(reason(), "paused by user");
}

TEST_F(Guest, ATimedPauseReachesSlotsThatAppearLaterAndCountsTimeAsleep) {
  send(SetIntent{std::nullopt, Intent::kPause, 2h});
  configure({{"schedule", "13:00-13:30, 20:00-23:00"}});
  EXPECT_EQ(engine_.slot().retry_in, 8h);

  engine_.now.wall += 9h;
  pass(1min);
  EXPECT_TRUE(core_);
}

TEST_F(Guest, AScheduleKeepsToTheLocalClockThroughAWeekWithDaylightSaving) {
  sense([](Surroundings& now) {
    now.zone.offsets = {{WallTime::min(), 1h}, {parse_iso("2026-03-29T01:00:00Z").value(), 2h}};
  });
  configure({{"schedule", "Mon-Fri 22:00-07:00; Sat,Sun"}});
  EXPECT_EQ(reason(), "outside the schedule until Fri 22:00");
  EXPECT_EQ(engine_.slot().retry_in, 9h);
  EXPECT_EQ(downloads_, 0);

  pass(72h, 4min);
  EXPECT_EQ(hours_folded(), 2 + 24 + 23);
  EXPECT_EQ(reason(), "outside the schedule until Mon 22:00");
  pass(96h, 4min);
  EXPECT_EQ(hours_folded(), 49 + 4 * 9);
  EXPECT_EQ(request_.hours_per_week, 49 + 4 * 9 + 1) << "168 hours from Friday 22:00 end at 23:00";
}

TEST_F(Guest, UsageFallsWhileSomeoneIsThereOrNobodyKnows) {
  configure({{"gpu-usage", "80"}, {"active-usage", "20"}});
  EXPECT_EQ(usage_, 20);
  EXPECT_THAT(engine_.slot().notes.at(0).text, HasSubstr("the idle state is unknown"));

  sense([&](Surroundings& now) { now.presence = host::Presence{engine_.now.mono}; });
  pass(299s);
  EXPECT_EQ(usage_, 20);
  pass(1s);
  EXPECT_EQ(usage_, 80);
  EXPECT_EQ(engine_.slot().usage_percent, 80);
  EXPECT_EQ(request_.usage_percent, 80);
}

TEST_F(Guest, AnIdleSourceThatIsAbsentOrFlapsStartsNothing) {
  configure({{"idle", "true"}});
  EXPECT_THAT(reason(), HasSubstr("the idle state is unknown"));
  EXPECT_EQ(describe(engine_.state, engine_.now).idle, std::nullopt);
  for (int flap = 0; flap < 20; ++flap) {
    sense([&](Surroundings& now) { now.presence = host::Presence{}; });
    sense([&](Surroundings& now) { now.presence = host::Presence{engine_.now.mono}; });
    pass(4min);
  }
  EXPECT_EQ(downloads_, 0);
  EXPECT_EQ(engine_.slot().retry_in, 1min);

  pass(1min);
  EXPECT_TRUE(core_);
  sense([](Surroundings& now) { now.presence = host::Presence{}; });
  EXPECT_EQ(reason(), "waiting for idle");
  send(ScreensaverShown{true});
  EXPECT_TRUE(core_);
  send(ScreensaverShown{false});
  EXPECT_FALSE(core_);
}

TEST_F(Guest, OnlyAProgramThatTheSlotNamesPausesIt) {
  configure({{"pause-while-running", "Hades.exe, obs"}});
  sense([](Surroundings& now) { now.programs = {"blender"}; });
  EXPECT_TRUE(core_);
  sense([](Surroundings& now) { now.programs = {"blender", "obs"}; });
  EXPECT_EQ(reason(), "obs is running");
  sense([](Surroundings& now) { now.programs = {}; });
  EXPECT_TRUE(core_);
}

TEST_F(Guest, TheGpuIsYieldedToALastingLoadAndNotTakenBackInALull) {
  configure({{"yield-gpu", "true"}});
  const auto load = [&](double percent, Duration time) {
    reading_.others_percent = percent;
    pass(time, 1s);
    return reason();
  };

  EXPECT_EQ(load(90, 2s), "");
  EXPECT_EQ(load(20, 1min), "");
  EXPECT_EQ(load(40, 4s), "another program is using the GPU");
  EXPECT_NE(load(0, 10s), "");
  EXPECT_NE(load(20, 1min), "");
  EXPECT_EQ(load(5, 16s), "");
}

TEST_F(Guest, TheThermostatHoldsTheCardWithOneCoreOrSaysThatItHasNoSensor) {
  configure({{"max-temperature", "60"}});
  const std::optional<RunId> first = core_;
  reading_.why_no_temperature = "none fitted";
  pass(5s, 1s);
  EXPECT_THAT(engine_.slot().notes.at(0).text, HasSubstr("no temperature sensor: none fitted"));

  heat_ = [degrees = 30.0](double share) mutable { return degrees += (30 + 60 * share - degrees) / 40; };
  pass(10min, 1s);
  EXPECT_NEAR(engine_.slot().temperature_c.value(), 60, 1);
  EXPECT_NEAR(usage_, 50, 2);
  EXPECT_EQ(core_, first);

  heat_ = [](double) { return 90; };
  pass(1min, 1s);
  EXPECT_THAT(reason(), StartsWith("the GPU is cooling to 60 C"));
  configure({});
  EXPECT_EQ(std::pair(reason(), usage_), std::pair(std::string(), 100));
}

TEST_F(Guest, SleepIsBlockedOnlyWhileFoldingOnMains) {
  configure({{"disable-sleep-when-active", "true"}});
  EXPECT_TRUE(needs_.block_sleep);
  sense([](Surroundings& now) { now.power = {true, true}; });
  EXPECT_EQ(reason(), "on battery");
  EXPECT_EQ(needs_, Needs{});

  configure({{"disable-sleep-when-active", "true"}, {"pause-on-battery", "false"}});
  EXPECT_TRUE(core_ && !needs_.block_sleep);
  configure({{"power", "light"}});
  EXPECT_THAT(reason(), StartsWith("power is light"));
}

TEST_F(Guest, TwentySleepsThatEachKillTheContextCostTheUnitNothing) {
  configure({});
  for (int sleep = 1; sleep <= 20; ++sleep) {
    pass(10min);
    const bool warned = sleep % 2 == 0;
    if (warned) {
      device_works_ = false;
      sense([](Surroundings& now) { now.going_down = true; });
      device_works_ = true;
      EXPECT_FALSE(needs_.delay_sleep);
    }
    engine_.now.wall += 8h;
    warned
        ? sense([](Surroundings& now) { now.going_down = false; })
        : send(CoreExited{.run = std::exchange(core_, std::nullopt).value(), .cause = ExitCause::kCrashed});
    pass(2min);
    EXPECT_TRUE(core_);
    EXPECT_EQ(self_tests_, 1 + sleep);
  }
  EXPECT_EQ(std::tuple(unit_.errors, downloads_, failures_), std::tuple(0, 1, 0));
}

TEST_F(Guest, AFailingSlotIsReportedOnce) {
  device_works_ = false;
  configure({});
  pass(1h);
  EXPECT_GT(self_tests_, 5);
  EXPECT_EQ(failures_, 1);
}

TEST_F(Guest, EnergyIsCountedOnlyWhileTheUnitHasTheCard) {
  reading_.power_w = 300;
  configure({});
  pass(10min, 1s);
  send(SetIntent{0, Intent::kPause, 1h});
  restart({});
  pass(70min, 1s);
  send(GiveUp{unit_.terms.id});

  EXPECT_NEAR(history_.at(0).record.energy_wh.value(), 100, 0.5);
}

TEST_F(Guest, AUnitThatFitsTheAllowedHoursIsKept) {
  total_steps_ = 10 * 3600;
  deadline_ = 72h;
  configure({{"schedule", "12:00-20:00"}, {"gpu-usage", "50"}});
  pass(50h, 4min);

  EXPECT_EQ(hours_folded(), 9);
  EXPECT_TRUE(history_.empty());
}

TEST_F(Guest, AUnitThatNoLongerFitsGoesBackEarlyAndItsProjectIsDeclined) {
  total_steps_ = 10 * 3600;
  deadline_ = 48h;
  configure({});
  pass(1h);
  configure({{"schedule", "12:00-14:00"}});
  pass(30min);
  configure({});
  pass(1h);
  EXPECT_TRUE(history_.empty()) << "a slip that was soon mended";

  restart({{"schedule", "12:00-14:00"}});
  pass(61min);
  EXPECT_EQ(history_.at(0).outcome, Outcome::kHandedBack);
  EXPECT_THAT(history_.at(0).record.failure, HasSubstr("it needs 7h 30m more, and this slot has 2h"));

  estimate_ = 10h;
  pass(21h);
  EXPECT_EQ(downloads_, 1);
  EXPECT_THAT(reason(), StartsWith("a unit of project 0 would take 10h"));
  configure({});
  EXPECT_EQ(downloads_, 2);
}

TEST_F(Guest, AUnitThatIsFarTooSlowGoesBackWithinMinutes) {
  deadline_ = 20min;
  configure({});
  pass(80s, 1s);

  EXPECT_EQ(history_.at(0).outcome, Outcome::kHandedBack);
}

TEST_F(Guest, APausedUnitGoesBackOnlyWhenResumingAtOnceWouldBeTooLate) {
  total_steps_ = 11 * 3600;
  deadline_ = 48h;
  configure({});
  pass(1h);
  send(SetIntent{0, Intent::kPause});
  pass(37h, 1h);
  EXPECT_TRUE(history_.empty());
  pass(2h, 1h);
  EXPECT_EQ(history_.at(0).outcome, Outcome::kHandedBack);
}

TEST_F(Guest, NoSettingDiscardsAUnitWhoseServerTakesNoCheckpoint) {
  extended_ = false;
  total_steps_ = 60 * 3600;
  deadline_ = 48h;
  configure({});
  pass(3h);
  configure({{"gpu-usage", "10"}});
  pass(6h);
  EXPECT_TRUE(history_.empty());
}

TEST_F(Guest, AJumpOfTheClockHandsNothingBackButALowerUsageDoes) {
  total_steps_ = 40 * 3600;
  deadline_ = 48h;
  configure({});
  pass(1h);
  engine_.now.wall += 9000h;
  pass(3h);
  engine_.now.wall -= 9000h;
  EXPECT_TRUE(history_.empty());

  configure({{"gpu-usage", "50"}});
  pass(3h);
  EXPECT_EQ(history_.at(0).outcome, Outcome::kHandedBack);
  EXPECT_EQ(downloads_, 1) << "its own measurement declines the next";
}

TEST_F(Guest, HoursAtALowerUsageCountForLess) {
  configure({{"active-usage", "20"}});
  pass(12h);
  send(GiveUp{unit_.terms.id});

  EXPECT_NEAR(request_.hours_per_week, 168 * (12 + 0.2 * 12) / 24, 3);
}

TEST_F(Guest, AnOverheatedCardThatStopsAnsweringIsNotWaitedForWithoutEnd) {
  reading_.temperature_c = 95;
  configure({{"max-temperature", "70"}});
  pass(20min, 2s);
  ASSERT_FALSE(core_);

  reading_.temperature_c.reset();
  pass(1min, 2s);
  EXPECT_TRUE(core_);
}

TEST_F(Guest, HoursThatGamesTookAreExpectedToGoAgain) {
  estimate_ = 40h;
  deadline_ = 48h;
  sense([](Surroundings& now) { now.programs = {"game"}; });
  configure({{"pause-while-running", "game"}});
  pass(12h);
  sense([](Surroundings& now) { now.programs = {}; });

  EXPECT_EQ(request_.hours_per_week, 84);
  EXPECT_THAT(reason(), HasSubstr("this slot has 1d"));
}

TEST_F(Guest, OptionsThatACoreTakesAtItsStartRestartIt) {
  const auto plan = [](const config::Values& options, int cpus) {
    const host::Inventory inventory{{{.id = "gpu:01:00:00", .cuda = gpuapi::Device{}}}};
    return plan_slots(config::to_settings({.values = options}), inventory, cpus, {}).at(0);
  };
  for (const auto& [power, cpus] : {std::pair("full", 15), {"medium", 12}, {"light", 8}}) {
    EXPECT_EQ(plan({{"gpu", "false"}, {"power", power}}, 16).cpus, cpus);
  }
  EXPECT_EQ(plan({}, 16).blocking_sync, std::nullopt);
  EXPECT_EQ(plan({}, 1).blocking_sync, true);
  EXPECT_EQ(plan({{"blocking-sync", "false"}}, 1).blocking_sync, false);

  configure({});
  const std::optional<RunId> first = core_;
  spec_.launch_options = plan({{"core-priority", "low"}}, 16).spec.launch_options;
  configure({});
  EXPECT_GT(core_, first);
  EXPECT_EQ(downloads_, 1);
}

}  // namespace
}  // namespace pleat::engine
