#include "support/engine_driver.h"
#include "support/testing.h"

namespace pleat::engine {
namespace {

using coreapi::Phase;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

/// A willing server, and a card whose total speed is `totals[N - 1]` with N units.
class SharedGpu : public testing::Test, public EngineDriver {
 protected:
  void begin(std::optional<int> units) {
    SlotSpec spec = gpu_slot(0);
    spec.sharing = room;
    spec.sharing.units = units;
    send(Configured{{}, {spec}});
  }

  void fold_for(std::chrono::seconds duration) {
    for (; duration > 0s; duration -= 1s) {
      serve();
      pass(1s);
      const std::vector<RunId> active_units = stepping();
      for (const RunId run : active_units) {
        std::int64_t& step = steps_[state.runs.at(run).unit];
        step += totals.at(active_units.size() - 1) / std::ssize(active_units);
        send(CoreProgressed{
            run, {step < total_steps ? Phase::kStepping : Phase::kFinishing, step, total_steps, step}});
        if (step >= total_steps) {
          end(run, coreapi::Outcome::kFinished);
        }
      }
      least_stepping = std::min(least_stepping, active_units.size());
    }
  }

  std::vector<RunId> stepping() const {
    std::vector<RunId> runs;
    for (const auto& [id, run] : state.runs) {
      if (run.progress.phase == Phase::kStepping) {
        runs.push_back(id);
      }
    }
    return runs;
  }

  std::vector<int> shares() const {
    std::vector<int> percents;
    for (const RunId run : stepping()) {
      percents.push_back(state.runs.at(run).thread_percent);
    }
    return percents;
  }

  SharingSpec room{.cpus = 15, .host_memory_bytes = 64 * kGiB, .device_memory_bytes = 80 * kGiB};
  std::vector<std::int64_t> totals{1000, 1500, 1900, 2100, 2110, 2110};
  std::int64_t total_steps = 10'000'000;
  Duration timeout = 24h;
  bool shareable = true;
  int units_on_offer = 1000;
  std::size_t least_stepping = 0;
  std::vector<Delivery> sent;
  std::set<ProjectId> excluded;
  /// A result makes another unit available.
  bool generations_follow = false;
  enum class Mps { kWorks, kMissing, kCrashesCores } mps = Mps::kWorks;
  int stops = 0;

 private:
  UnitTerms offered(const UnitId& id) const {
    UnitTerms unit = terms(id);
    unit.coordinates.project = shareable ? 1 : 2;
    unit.assigned = now.wall;
    unit.timeout = now.wall + timeout;
    unit.shareable = shareable;
    return unit;
  }

  /// A core takes one round to load.
  void serve() {
    for (const LaunchCore& launch : std::exchange(loading_, {})) {
      if (!state.runs.contains(launch.run)) {
        continue;
      }
      if (launch.task == coreapi::Task::kSelfTest) {
        end(launch.run, coreapi::Outcome::kFinished);
        continue;
      }
      if (launch.thread_percent > 0 && mps != Mps::kWorks) {
        mps == Mps::kMissing ? send(LaunchFailed{launch.run, {Fault::kNoSharing, {"no MPS"}}})
                             : send(CoreExited{.run = launch.run, .cause = ExitCause::kCrashed});
        continue;
      }
      send(CoreOpened{launch.run,
                      {.platform = "CUDA", .atoms = 100'000, .shared = launch.thread_percent > 0}});
      report(launch.run, state.runs.at(launch.run).held ? Phase::kHeld : Phase::kStepping);
    }
    while (answer()) {
    }
  }

  void report(RunId run, Phase phase) {
    const std::int64_t step = steps_[state.runs.at(run).unit];
    send(CoreProgressed{run, {phase, step, total_steps, step}});
  }

  bool answer() {
    if (asked<RequestWork>()) {
      excluded = take<RequestWork>().excluded_projects;
      units_on_offer-- > 0 ? send(WorkOffered{0, offered(std::to_string(++offers_))})
                           : send(RequestFailed{0, {Fault::kNoWork, {"no work"}}});
    } else if (asked<InstallCore>()) {
      send(CoreInstalled{take<InstallCore>().unit, {.native = true}});
    } else if (asked<Download>()) {
      send(Downloaded{state.units.at(take<Download>().unit).terms});
    } else if (asked<LaunchCore>()) {
      loading_.push_back(take<LaunchCore>());
    } else if (asked<ReleaseCore>()) {
      report(take<ReleaseCore>().run, Phase::kStepping);
    } else if (asked<StopCore>()) {
      if (const RunId run = take<StopCore>().run; state.runs.contains(run)) {
        stops += state.runs.at(run).held ? 0 : 1;
        end(run, coreapi::Outcome::kInterrupted);
      }
    } else if (asked<Send>()) {
      const Send upload = take<Send>();
      sent.push_back(upload.delivery);
      units_on_offer = generations_follow ? std::max(0, units_on_offer) + 1 : units_on_offer;
      send(Sent{upload.unit});
    } else {
      return false;
    }
    return true;
  }

  int offers_ = 0;
  std::vector<LaunchCore> loading_;
  std::map<UnitId, std::int64_t> steps_;
};

TEST_F(SharedGpu, AutoAddsUnitsWhileTheTotalRisesAndKeepsTheGpuBusyMeanwhile) {
  begin(std::nullopt);
  fold_for(5s);
  least_stepping = 1;
  fold_for(200s);

  EXPECT_THAT(shares(), ElementsAre(50, 50, 50, 50));
  EXPECT_EQ(slot().concurrency, 4);
  EXPECT_EQ(state.units.size(), 5) << "the unit that brought nothing waits for its turn";
  EXPECT_EQ(least_stepping, 1);
}

TEST_F(SharedGpu, TheUnitThatEndsTheSearchStaysIfItBroughtSomething) {
  totals = {1000, 1500, 1560, 3000};
  begin(std::nullopt);
  fold_for(200s);
  EXPECT_EQ(shares().size(), 3);
}

TEST_F(SharedGpu, ACardThatOneUnitFillsFoldsWithoutMps) {
  totals = {1000, 990};
  begin(std::nullopt);
  fold_for(100s);
  EXPECT_THAT(shares(), ElementsAre(0));
}

TEST_F(SharedGpu, AutoIsBoundedByProcessors) {
  room.cpus = 2;
  begin(std::nullopt);
  fold_for(200s);
  EXPECT_EQ(state.units.size(), 2);
}

TEST_F(SharedGpu, AutoIsBoundedByTheCardsMemory) {
  room.device_memory_bytes = 4 * kGiB;
  begin(std::nullopt);
  fold_for(200s);
  EXPECT_EQ(state.units.size(), 2);
}

TEST_F(SharedGpu, AutoIsBoundedByTheHostsMemory) {
  room.host_memory_bytes = 9 * kGiB;
  begin(std::nullopt);
  fold_for(200s);
  EXPECT_EQ(state.units.size(), 2);
}

TEST_F(SharedGpu, AutoAddsNoUnitThatWouldMakeThemLateAndShedsOneIfTheyBecomeSo) {
  timeout = 7h;
  total_steps = 9'500'000;
  totals = {1000, 1100, 3000};
  begin(std::nullopt);
  fold_for(200s);
  EXPECT_EQ(shares().size(), 2);

  totals = {600, 600};
  fold_for(40s);
  EXPECT_EQ(shares().size(), 1);
}

TEST_F(SharedGpu, AFixedNumberIsKeptUpWithoutAGapAsUnitsEnd) {
  total_steps = 20'000;
  begin(3);
  fold_for(5s);
  least_stepping = 3;
  fold_for(200s);

  EXPECT_EQ(least_stepping, 3);
  EXPECT_THAT(shares(), ElementsAre(67, 67, 67));
  EXPECT_GE(sent.size(), 15);
}

TEST_F(SharedGpu, WithFewerUnitsOnOfferEachGetsMoreOfTheCard) {
  units_on_offer = 2;
  begin(6);
  fold_for(80s);
  EXPECT_THAT(shares(), ElementsAre(100, 100));
}

TEST_F(SharedGpu, WithFewerUnitsOnOfferTheEndOfOneRestartsNoOther) {
  total_steps = 300'000;
  units_on_offer = 1;
  generations_follow = true;
  begin(4);
  fold_for(100s);
  units_on_offer = 1;
  send(SetIntent{0, Intent::kFold});
  fold_for(100s);
  ASSERT_THAT(shares(), ElementsAre(100, 100));
  stops = 0;

  fold_for(1200s);

  EXPECT_GE(sent.size(), 5);
  EXPECT_LE(stops, sent.size()) << "only a new core may have guessed its share wrongly";
}

TEST_F(SharedGpu, AutoWidensAgainLongAfterAPauseMadeUnitsLate) {
  begin(std::nullopt);
  fold_for(200s);
  send(SetIntent{0, Intent::kPause});
  fold_for(2s);
  pass(25h);
  send(SetIntent{0, Intent::kFold});
  fold_for(200s);
  ASSERT_EQ(shares().size(), 1);

  send(SetIntent{0, Intent::kPause});
  fold_for(2s);
  pass(7h);
  total_steps = 400'000;
  send(SetIntent{0, Intent::kFold});
  fold_for(2400s);

  EXPECT_EQ(slot().concurrency, 4);
}

TEST_F(SharedGpu, LookingForMpsAgainLeavesNoGap) {
  mps = Mps::kMissing;
  total_steps = 3'700'000;
  begin(std::nullopt);
  fold_for(10s);
  least_stepping = 1;
  fold_for(3750s);

  EXPECT_EQ(sent.size(), 1);
  EXPECT_EQ(stops, 0);
  EXPECT_EQ(least_stepping, 1);
}

TEST_F(SharedGpu, AnMpsUnderWhichCoresOnlyCrashIsGivenUp) {
  mps = Mps::kCrashesCores;
  begin(3);
  fold_for(30s);
  least_stepping = 1;
  fold_for(30s);

  EXPECT_EQ(least_stepping, 1);
  EXPECT_THAT(sent, ElementsAre());
  EXPECT_THAT(slot().notes.at(0).text, HasSubstr("cores fail under MPS"));
}

TEST_F(SharedGpu, ACoresReasonCannotPassForTheDaemonsWords) {
  begin(2);
  fold_for(10s);
  end(stepping().front(), coreapi::Outcome::kRestart, "Cleaning up");
  std::string log;
  while (asked<Log>()) {
    log += take<Log>().text + "\n";
  }
  EXPECT_THAT(log, HasSubstr("FS00: Cleaning up. The GPU was shared"));
}

TEST_F(SharedGpu, AProjectThatHasNotOptedInIsNeitherSharedNorFetchedForAFreeLane) {
  units_on_offer = 1;
  begin(3);
  fold_for(5s);
  shareable = false;
  units_on_offer = 1000;
  fold_for(100s);
  EXPECT_EQ(state.units.size(), 1);
  EXPECT_THAT(excluded, ElementsAre(testing::Field(&ProjectId::number, 2)));

  send(GiveUp{"1"});
  fold_for(400s);
  EXPECT_THAT(shares(), ElementsAre(0));
  EXPECT_EQ(state.units.size(), 1);
}

TEST_F(SharedGpu, AFaultThatReachesEveryCoreChargesNoneAndEachThenProvesItselfAlone) {
  begin(3);
  fold_for(10s);
  for (const RunId run : stepping()) {
    send(CoreExited{.run = run, .cause = ExitCause::kCrashed});
  }
  for (const auto& [id, unit] : state.units) {
    EXPECT_EQ(unit.errors, 0);
    EXPECT_FALSE(unit.suspected);
  }
  EXPECT_EQ(take<LaunchCore>().thread_percent, 0);
}

TEST_F(SharedGpu, OnlyAUnitThatAlsoFailsAloneIsBlamed) {
  begin(3);
  fold_for(10s);
  const UnitId bad = state.runs.at(stepping().front()).unit;
  end(stepping().front(), coreapi::Outcome::kRestart);
  while (!state.units.at(bad).run()) {
    fold_for(1s);
  }
  ASSERT_EQ(state.runs.size(), 1);
  end(*state.units.at(bad).run(), coreapi::Outcome::kUnstable);
  fold_for(20s);

  EXPECT_THAT(sent, ElementsAre(Delivery::kFailed));
  EXPECT_FALSE(state.units.contains(bad));
  EXPECT_THAT(shares(), ElementsAre(67, 67, 67));
}

TEST_F(SharedGpu, AUnitThatPassesAloneSharesAgain) {
  begin(3);
  fold_for(10s);
  end(stepping().front(), coreapi::Outcome::kRestart);
  fold_for(20s);
  EXPECT_THAT(shares(), ElementsAre(67, 67, 67));
  EXPECT_THAT(sent, ElementsAre());
}

TEST_F(SharedGpu, ACoreThatCannotOpenTheCardBesideOthersCapsTheirNumber) {
  units_on_offer = 2;
  begin(3);
  fold_for(10s);
  units_on_offer = 1;
  while (state.runs.size() < 3) {
    fold_for(1s);
  }
  end(state.runs.rbegin()->first, coreapi::Outcome::kHostFault, "out of memory");
  fold_for(20s);

  EXPECT_EQ(shares().size(), 2);
  EXPECT_THAT(slot().notes.at(0).text, HasSubstr("only 2 units at once: out of memory"));
}

}  // namespace
}  // namespace pleat::engine
