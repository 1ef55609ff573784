#include "support/engine_driver.h"
#include "support/testing.h"

namespace pleat::engine {
namespace {

using coreapi::Task;
using testing::HasSubstr;
using Ended = coreapi::Outcome;

class Engine : public testing::Test, public EngineDriver {
 protected:
  void start(const Policy& policy = {}, std::vector<SlotSpec> slots = {gpu_slot(0)}) {
    send(Restored{});
    send(Configured{policy, std::move(slots)});
  }

  void progress(RunId run, std::int64_t step) {
    send(CoreProgressed{run, {coreapi::Phase::kStepping, step, 100, step}});
  }

  /// Waits out any back-off, and answers the self-test that follows.
  void answer_self_test(Ended outcome) {
    while (!asked<LaunchCore>()) {
      pass(1s);
    }
    const auto test = take<LaunchCore>();
    ASSERT_EQ(test.task, Task::kSelfTest);
    end(test.run, outcome, "wrong forces");
  }
};

TEST_F(Engine, FoldsMaxUnitsAcrossAllSlotsSendsThemAndExits) {
  start({.max_units = 1, .exit_when_done = true}, {gpu_slot(0), gpu_slot(1)});
  end(start_folding("a"), Ended::kFinished);
  EXPECT_FALSE(asked<RequestWork>());
  EXPECT_FALSE(asked<Exit>());

  send(Sent{take<Send>().unit});

  EXPECT_TRUE(asked<Exit>());
}

TEST_F(Engine, DoesNotTakeAPauseForBeingDone) {
  start({.max_units = 1, .exit_when_done = true});
  start_folding("a");

  send(SetIntent{std::nullopt, Intent::kPause});
  end(take<StopCore>().run, Ended::kInterrupted);

  EXPECT_FALSE(asked<Exit>());
}

TEST_F(Engine, ClaimsNothingForADeviceThatFailsItsTestAndRecoversByItself) {
  start();
  offer("a");
  answer_self_test(Ended::kDeviceFault);

  EXPECT_FALSE(asked<Download>());
  EXPECT_EQ(slot().state, SlotState::kFailed);
  EXPECT_EQ(slot().reason->text, "the self-test failed: wrong forces");
  pass(1min);
  start_folding("b");
  EXPECT_EQ(slot().state, SlotState::kRunning);
}

TEST_F(Engine, BlamesAnUnstableUnitOnlyOnceTheDevicePassesItsTest) {
  start();
  end(start_folding("a"), Ended::kUnstable);
  EXPECT_FALSE(asked<Send>());

  answer_self_test(Ended::kFinished);

  EXPECT_EQ(take<Send>().delivery, Delivery::kFailed);
}

TEST_F(Engine, MovesAUnitFromABadCardToAFreeOne) {
  start({.max_units = 1}, {gpu_slot(0), gpu_slot(1)});
  end(start_folding("a"), Ended::kUnstable);

  answer_self_test(Ended::kDeviceFault);
  answer_self_test(Ended::kFinished);

  const auto launch = take<LaunchCore>();
  EXPECT_EQ(std::tuple(launch.task, launch.unit, launch.slot), std::tuple(Task::kFold, "a", 1));
  EXPECT_FALSE(asked<Send>());
}

TEST_F(Engine, KeepsAUnitWhoseCardIsGoneAndHandsItBackOnlyAfterHours) {
  start();
  const RunId run = start_folding("a");
  send(Configured{{}, {}});
  end(take<StopCore>().run, Ended::kInterrupted);
  EXPECT_THAT(slot().reason->text, HasSubstr("device is gone"));

  pass(5h);
  EXPECT_FALSE(asked<LaunchCore>());
  pass(2h);

  const auto packing = take<LaunchCore>();
  EXPECT_GT(packing.run, run);
  EXPECT_EQ(packing.task, Task::kHandBack);
  end(packing.run, Ended::kFinished);
  EXPECT_EQ(take<Send>().delivery, Delivery::kHandedBack);
}

TEST_F(Engine, NeverChargesAUnitForAKillFromOutside) {
  start();
  RunId run = start_folding("a");
  for (int kills = 0; kills < 25; ++kills) {
    send(CoreExited{.run = run, .cause = ExitCause::kKilled});
    pass(1min);
    run = take<LaunchCore>().run;
  }

  EXPECT_EQ(state.units.at("a").errors, 0);
  EXPECT_FALSE(asked<Send>());
}

TEST_F(Engine, HandsBackAUnitWhoseCoreIsAlwaysKilledBeforeItGetsAnywhere) {
  start();
  LaunchCore launch{.run = start_folding("a")};
  for (int kills = 0; kills < 30; ++kills) {
    ASSERT_EQ(launch.task, Task::kFold);
    send(CoreExited{.run = launch.run, .cause = ExitCause::kKilled});
    pass(1min);
    launch = take<LaunchCore>();
  }

  EXPECT_EQ(launch.task, Task::kHandBack);
}

TEST_F(Engine, SaysSoAndStillShutsDownWhenACoreCannotBeKilled) {
  start();
  start_folding("a");

  pass(1h);
  EXPECT_THAT(slot().reason->text, HasSubstr("stuck in a driver"));
  send(Shutdown{});

  EXPECT_TRUE(asked<Exit>());
}

TEST_F(Engine, SendsAsFinishedAUnitThatTurnsOutSoWhenItIsHandedBack) {
  start();
  start_folding("a");
  send(GiveUp{"a", Delivery::kHandedBack});
  end(take<StopCore>().run, Ended::kInterrupted);

  send(
      CoreExited{.run = take<LaunchCore>().run, .code = 100, .has_result = true, .result_is_finished = true});

  EXPECT_EQ(take<Send>().delivery, Delivery::kFinished);
}

TEST_F(Engine, KeepsAUnitThatCannotBePackedThoughNoCheckpointWasReported) {
  start();
  start_folding("a");
  send(GiveUp{"a", Delivery::kHandedBack});
  end(take<StopCore>().run, Ended::kInterrupted);

  end(take<LaunchCore>().run, Ended::kHostFault, "out of memory");

  EXPECT_FALSE(asked<Send>());
  EXPECT_EQ(state.units.at("a").delivery(), std::nullopt);
}

TEST_F(Engine, KeepsAUnitWhoseCoreTurnsOutUnableToPack) {
  send(Restored{.units = {{.terms = terms("a"), .stage = Ready{}}}, .passed_tests = {"hash gpu:00 1"}});
  send(Configured{{}, {gpu_slot(0)}});
  send(GiveUp{"a", Delivery::kHandedBack});
  take<InstallCore>();

  send(CoreInstalled{"a", {.native = false}});

  EXPECT_FALSE(asked<Send>());
  EXPECT_EQ(state.units.at("a").delivery(), std::nullopt);
}

TEST_F(Engine, FetchesADamagedPayloadAgainRatherThanDumpItsProgress) {
  start({.max_units = 1});
  send(LaunchFailed{start_folding("a"), {Fault::kUnitDamaged, {"changed"}}});
  send(GiveUp{"a", Delivery::kHandedBack});
  for (int tries = 0; tries < 5; ++tries) {
    send(JobFailed{take<Download>().unit, {Fault::kInvalid, {"wrong hash"}}});
    pass(10min);
  }
  EXPECT_FALSE(asked<Send>());

  send(Downloaded{terms(take<Download>().unit)});

  EXPECT_EQ(take<LaunchCore>().task, Task::kHandBack);
}

TEST_F(Engine, DumpsAUnitThatItCannotHandBackIfNoCoreHasWorkedOnIt) {
  send(Restored{.units = {{.terms = terms("a"), .stage = Downloading{}, .untouched = true}}});
  send(GiveUp{"a", Delivery::kHandedBack});

  send(Configured{{}, {gpu_slot(0)}});

  EXPECT_EQ(take<Send>().delivery, Delivery::kDumped);
}

TEST_F(Engine, KeepsASlotsOwnIntentWhenItsCardGoesAndReturns) {
  start({}, {gpu_slot(0), gpu_slot(1)});
  for (const auto& [all, own] : {std::pair(Intent::kFold, Intent::kPause), {Intent::kPause, Intent::kFold}}) {
    send(SetIntent{std::nullopt, all});
    send(SetIntent{1, own});

    send(Configured{{}, {gpu_slot(0)}});
    send(Configured{{}, {gpu_slot(0), gpu_slot(1)}});

    EXPECT_EQ(slot(1).intent, own);
  }
}

TEST_F(Engine, KeepsAPausedCardPausedAtItsNewAddress) {
  start({}, {gpu_slot(0), gpu_slot(1)});
  send(SetIntent{1, Intent::kPause});

  send(Configured{{}, {gpu_slot(0), gpu_slot(2)}});

  EXPECT_EQ(state.slots.at(2).intent, Intent::kPause);
}

TEST_F(Engine, StartsNoNewSlotOnAPausedMachine) {
  send(Restored{.slots = {{0, "gpu:00", Intent::kPause}}});

  send(Configured{{}, {{1, SlotType::kCpu, "cpu", "cpu:1", "cpu"}}});

  EXPECT_EQ(slot().state, SlotState::kPaused);
  EXPECT_FALSE(asked<RequestWork>());
}

TEST_F(Engine, StartsANewSlotBesideOneThatFolds) {
  start({}, {gpu_slot(0), gpu_slot(1)});
  send(SetIntent{1, Intent::kPause});

  send(Configured{{}, {gpu_slot(0), gpu_slot(1), gpu_slot(2)}});

  EXPECT_EQ(slot(2).intent, Intent::kFold);
}

TEST_F(Engine, ReturnsAUnitThatKeepsCrashingASoundDeviceAsFailed) {
  start({.max_unit_errors = 1});
  send(CoreExited{.run = start_folding("a"), .cause = ExitCause::kCrashed});

  answer_self_test(Ended::kFinished);

  EXPECT_EQ(take<Send>().delivery, Delivery::kFailed);
}

TEST_F(Engine, DoesNotCountARejectedResultTowardsMaxUnits) {
  start({.max_units = 1, .exit_when_done = true});
  end(start_folding("a"), Ended::kFinished);

  send(Sent{take<Send>().unit, Outcome::kRejected});

  EXPECT_TRUE(asked<RequestWork>());
}

TEST_F(Engine, DoesNotStorePauseOnStart) {
  SlotSpec spec = gpu_slot(0);
  spec.pause_on_start = true;
  start({}, {spec});

  EXPECT_EQ(slot().reason->text, "paused by pause-on-start");
  EXPECT_EQ(state.slots.at(0).intent, Intent::kFold);
  send(SetIntent{});
  EXPECT_TRUE(asked<RequestWork>());
}

TEST_F(Engine, NeverChargesAUnitForAContextLostInSleep) {
  start();
  RunId run = start_folding("a");
  for (int sleeps = 0; sleeps < 20; ++sleeps) {
    now.wall += 1h;
    send(CoreExited{.run = run, .cause = ExitCause::kCrashed});
    pass(1min);
    run = take<LaunchCore>().run;
  }

  EXPECT_EQ(state.units.at("a").errors, 0);
  EXPECT_FALSE(asked<Send>());
}

TEST_F(Engine, DoesNotTakeAFrozenMachineForAHungCore) {
  start();
  progress(start_folding("a"), 1);

  now = {now.mono + 3h, now.wall + 3h};
  send(Tick{});

  EXPECT_FALSE(asked<StopCore>());
}

TEST_F(Engine, StopsThenKillsACoreThatReportsWithoutAdvancing) {
  start();
  const RunId run = start_folding("a");
  for (int minutes = 0; minutes < 5; ++minutes) {
    EXPECT_FALSE(asked<StopCore>());
    progress(run, 7);
    pass(1min);
  }
  EXPECT_EQ(take<StopCore>().run, run);
  EXPECT_EQ(describe(state, now).units.at(0).progress_age, 5min);

  pass(1min);
  send(CoreExited{.run = take<KillCore>().run, .cause = ExitCause::kKilled});
  answer_self_test(Ended::kFinished);

  EXPECT_EQ(take<LaunchCore>().task, Task::kFold);
}

TEST_F(Engine, NoticesACoreThatHangsWhileLoading) {
  start();
  start_folding("a");

  pass(31min);

  EXPECT_TRUE(asked<StopCore>());
}

TEST_F(Engine, RestartsTheCoreWhenTheDriverChanges) {
  start();
  start_folding("a");

  send(Configured{{}, {gpu_slot(0, "2")}});
  end(take<StopCore>().run, Ended::kInterrupted);
  answer_self_test(Ended::kFinished);

  EXPECT_EQ(take<LaunchCore>().unit, "a");
}

TEST_F(Engine, KeepsAResultThroughATwoDayOutageAndRetriesWithinMinutes) {
  start({.max_units = 1});
  end(start_folding("a"), Ended::kFinished);

  std::set<Duration> waits;
  for (const MonoTime healed = now.mono + 50h; now.mono < healed;) {
    send(JobFailed{take<Send>().unit, {Fault::kNetwork, {"502"}}});
    waits.insert(*wake_at - now.mono);
    pass(*wake_at - now.mono);
  }

  EXPECT_LE(*waits.rbegin(), 10min);
  EXPECT_GT(waits.size(), 100) << "the waits are jittered";
  EXPECT_TRUE(asked<Send>());
  EXPECT_FALSE(asked<RemoveUnitFiles>());
}

TEST_F(Engine, BacksOffEachSlotAloneAndHonoursRetryAfter) {
  start({}, {gpu_slot(0), gpu_slot(1)});
  send(RequestFailed{take<RequestWork>().slot, {Fault::kNetwork, {"busy"}, 20min}});
  start_folding("a");

  pass(19min);
  EXPECT_FALSE(asked<RequestWork>());
  EXPECT_EQ(slot().retry_in, 1min);
  pass(1min);
  EXPECT_EQ(take<RequestWork>().slot, 0);
}

TEST_F(Engine, AsksAgainAsSoonAsItsResultMayHaveMadeTheNextGeneration) {
  start();
  end(start_folding("a"), Ended::kFinished);
  send(RequestFailed{take<RequestWork>().slot, {Fault::kNoWork, {"no work"}, 1min}});

  send(Sent{take<Send>().unit});

  EXPECT_TRUE(asked<RequestWork>());
}

TEST_F(Engine, FetchesNoMoreWhileResultsPileUp) {
  start();
  for (const char* id : {"a", "b", "c"}) {
    end(start_folding(id), Ended::kFinished);
  }

  EXPECT_FALSE(asked<RequestWork>());
  EXPECT_THAT(slot().reason->text, HasSubstr("3 units are waiting for their server"));
}

TEST_F(Engine, DropsALateUnitOnlyWhenTheServerAgrees) {
  start();
  const RunId run = start_folding("a");
  now.wall += std::chrono::years(1);
  send(Tick{});

  send(ExpiryChecked{take<CheckExpiry>().unit, false});
  EXPECT_FALSE(asked<StopCore>());
  for (int minutes = 1; minutes <= 60; ++minutes) {
    progress(run, minutes);
    pass(1min);
  }
  send(ExpiryChecked{take<CheckExpiry>().unit, true});
  end(take<StopCore>().run, Ended::kInterrupted);

  EXPECT_EQ(take<RemoveUnitFiles>().unit, "a");
}

TEST_F(Engine, WaitsOutAFullDiskWithoutBlameOrRetest) {
  start();
  RunId run = start_folding("a");
  for (int tries = 0; tries < 20; ++tries) {
    end(run, Ended::kDiskFull, "cannot write");
    EXPECT_EQ(slot().reason->text, "the disk is full: cannot write");
    pass(30s);
    run = take<LaunchCore>().run;
  }

  EXPECT_EQ(state.runs.at(run).task, Task::kFold);
  EXPECT_FALSE(asked<Send>());
}

TEST_F(Engine, HandsBackAUnitThatASoundDeviceCannotRun) {
  start({.max_unit_errors = 2});
  end(start_folding("a"), Ended::kHostFault, "out of memory");
  answer_self_test(Ended::kFinished);
  end(take<LaunchCore>().run, Ended::kHostFault, "out of memory");
  answer_self_test(Ended::kFinished);

  EXPECT_EQ(take<LaunchCore>().task, Task::kHandBack);
}

TEST_F(Engine, SlowsDownWhenUnitAfterUnitFails) {
  start();
  int failed = 0;
  for (const MonoTime end_of_day = now.mono + 24h; now.mono < end_of_day; pass(1min)) {
    if (asked<RequestWork>()) {
      end(start_folding(std::to_string(++failed)), Ended::kBadUnit, "broken XML");
      answer_self_test(Ended::kFinished);
      send(Sent{take<Send>().unit, Outcome::kFailed});
    }
  }

  EXPECT_LT(failed, 40);
  EXPECT_THAT(slot().reason->text, HasSubstr("units did not finish here: broken XML"));
}

class NextUnit : public Engine {
 protected:
  /// Runs "a" at a step every ten seconds until "b" is asked for, then starts the core of "b".
  void get_next_ready(const SlotSpec& spec = gpu_slot(0)) {
    start({}, {spec});
    first_ = start_folding("a");
    for (progress(first_, 0); !asked<RequestWork>(); progress(first_, ++step_)) {
      pass(10s);
    }
    second_ = start_folding("b");
  }

  RunId first_ = 0;
  RunId second_ = 0;
  int step_ = 0;
};

TEST_F(NextUnit, IsFetchedJustInTimeHeldAndReleasedAtTheLastStep) {
  get_next_ready();
  send(CoreProgressed{second_, {coreapi::Phase::kHeld, 0, 100}});
  EXPECT_EQ(step_, 99);
  EXPECT_TRUE(state.runs.at(second_).held);
  EXPECT_FALSE(asked<ReleaseCore>());

  send(CoreProgressed{first_, {coreapi::Phase::kFinishing, 100, 100}});

  EXPECT_EQ(take<ReleaseCore>().run, second_);
  EXPECT_FALSE(asked<StopCore>());
}

TEST_F(NextUnit, IsFetchedAtThePercentageWhenOneIsSet) {
  SlotSpec spec = gpu_slot(0);
  spec.next_unit_percentage = 90;

  get_next_ready(spec);

  EXPECT_EQ(step_, 90);
}

TEST_F(NextUnit, ThatDoesNotFitBesideTheRunningOneWaitsAndHarmsNeither) {
  get_next_ready();

  end(second_, Ended::kHostFault, "out of memory");
  pass(1min);
  EXPECT_FALSE(asked<StopCore>() || asked<LaunchCore>());
  send(CoreProgressed{first_, {coreapi::Phase::kFinishing, 100, 100}});

  EXPECT_FALSE(take<LaunchCore>().hold);
  EXPECT_EQ(state.units.at("b").errors, 0);
}

TEST_F(NextUnit, IsGivenBackOnFinish) {
  get_next_ready();

  send(SetIntent{0, Intent::kFinish});
  end(take<StopCore>().run, Ended::kInterrupted);

  const auto packing = take<LaunchCore>();
  EXPECT_EQ(std::tuple(packing.unit, packing.task), std::tuple("b", coreapi::Task::kHandBack));
  end(packing.run, Ended::kFinished);
  const auto sent = take<Send>();
  EXPECT_EQ(std::tuple(sent.unit, sent.delivery), std::tuple("b", Delivery::kHandedBack));
  send(Sent{"b", Outcome::kHandedBack});
  EXPECT_EQ(slot().state, SlotState::kFinishing);
  EXPECT_EQ(state.slots.at(0).accounts.at("").misses, 0);
}

TEST_F(NextUnit, IsGivenBackIfFinishComesDuringItsDownload) {
  start();
  const RunId run = start_folding("a");
  for (progress(run, 0); !asked<RequestWork>(); progress(run, ++step_)) {
    pass(10s);
  }
  offer("b");

  send(SetIntent{0, Intent::kFinish});
  send(Downloaded{terms(take<Download>().unit)});

  end(take<LaunchCore>().run, Ended::kFinished);
  EXPECT_EQ(take<Send>().delivery, Delivery::kHandedBack);
  send(Sent{"b", Outcome::kRejected, 0, "too late"});
  EXPECT_EQ(state.slots.at(0).accounts.at("").misses, 0);
}

TEST_F(Engine, CountsAsRunTimeOnlyTheStepping) {
  start();
  RunId run = start_folding("a");
  for (const int first : {0, 2}) {
    pass(1min);
    progress(run, first);
    pass(20s);
    progress(run, first + 2);
    send(SetIntent{0, Intent::kPause});
    end(take<StopCore>().run, Ended::kInterrupted);
    pass(1h);
    send(SetIntent{0, Intent::kFold});
    run = take<LaunchCore>().run;
  }

  EXPECT_EQ(state.units.at("a").run_time, 40s);
}

TEST_F(Engine, FinishCompletesTheUnitAndTakesNoOther) {
  start();
  const RunId run = start_folding("a");

  send(SetIntent{std::nullopt, Intent::kFinish});
  EXPECT_EQ(slot().state, SlotState::kFinishing);
  end(run, Ended::kFinished);

  EXPECT_TRUE(asked<Send>());
  EXPECT_FALSE(asked<RequestWork>());
  EXPECT_EQ(slot().state, SlotState::kPaused);
}

}  // namespace
}  // namespace pleat::engine
