// Several labs, over simulated days.
#include <functional>

#include "pleat/base/overloaded.h"

#include "support/engine_driver.h"
#include "support/testing.h"

namespace pleat::engine {
namespace {

using config::Leaving;

enum class Server { kUp, kNoWork, kRefusing, kSilent, kSilentAfterOffer, kRejecting, kBadCore };

struct SimulatedLab {
  int share = 0;
  Duration unit_length{};
  Server server = Server::kUp;
  Leaving leaving = Leaving::kNo;
  Duration gpu_time{};
  std::vector<Delivery> received;
};

/// Labs whose calls take a second or time out, and cores that make a step a second.
class SeveralLabs : public testing::Test {
 protected:
  void start(std::map<LabId, SimulatedLab> labs, int cards = 1) {
    labs_ = std::move(labs);
    cards_ = cards;
    deliver(Restored{});
    configure();
  }

  void configure() {
    Configured configured{{.max_units = max_units_, .labs = {}}};
    for (const auto& [id, lab] : labs_) {
      configured.policy.labs.push_back({id, id, lab.share, lab.leaving});
    }
    for (int card = 0; card < cards_; ++card) {
      configured.slots.push_back(gpu_slot(card));
    }
    deliver(configured);
  }

  void run_for(Duration length) {
    for (auto& [id, lab] : labs_) {
      lab.gpu_time = {};
    }
    for (const MonoTime end = now_.mono + length; now_.mono < end;) {
      now_ = {now_.mono + 1s, now_.wall + 1s};
      while (!tasks_.empty() && tasks_.begin()->first <= now_.mono) {
        tasks_.extract(tasks_.begin()).mapped()();
      }
      if (state_.wake_at && *state_.wake_at <= now_.mono) {
        deliver(Tick{});
      }
    }
    length_ = length;
  }

  /// Of all the cards' time in the last run_for().
  double percent(const LabId& lab) const {
    return 100.0 * static_cast<double>(labs_.at(lab).gpu_time.count()) /
           static_cast<double>(length_.count() * cards_);
  }

  /// As a kill would: only what was committed is left.
  void restart_between_units() {
    Restored restored{.slots = {state_.slots.at(0)}, .passed_tests = state_.passed_tests};
    for (const auto& [lab, account] : stored_) {
      restored.accounts.push_back(account);
    }
    tasks_.clear();
    state_ = {};
    deliver(restored);
    configure();
  }

  Status status() const { return describe(state_, now_); }

  std::map<LabId, SimulatedLab> labs_;
  std::vector<LabId> removed_;
  std::set<std::string> kept_cores_;
  int max_units_ = 0;
  int alerts_ = 0;

 private:
  struct Core {
    LaunchCore launch;
    bool stopping = false;
  };

  void deliver(const Event& event) {
    Step next = step(std::move(state_), event, now_);
    state_ = std::move(next.state);
    for (const Change& change : next.effects.changes) {
      if (const auto* account = std::get_if<LabAccountRecord>(&change)) {
        stored_[account->lab] = *account;
      }
      alerts_ += std::holds_alternative<AlertChange>(change) ? 1 : 0;
    }
    for (const Action& action : next.effects.actions) {
      perform(action);
    }
  }

  void after(Duration delay, std::function<void()> task) {
    tasks_.emplace(now_.mono + delay, std::move(task));
  }

  void call(const LabId& lab, const std::function<Event()>& serve, const Event& failed,
            bool is_request = false) {
    const Server server = labs_.at(lab).server;
    const bool silent = server == Server::kSilent || (server == Server::kSilentAfterOffer && !is_request);
    after(silent ? 120s : 1s,
          [=, this] { deliver(silent || server == Server::kRefusing ? failed : serve()); });
  }

  Event offer(const RequestWork& request) {
    if (labs_.at(request.lab).server == Server::kNoWork) {
      return RequestFailed{request.slot, {Fault::kNoWork, {"no work"}}, request.lab};
    }
    const UnitTerms terms{.id = fmt::format("unit{}", terms_.size()),
                          .type = SlotType::kGpu,
                          .core = {0x50, "url", "core of " + request.lab},
                          .deadline = now_.wall + 96h,
                          .extended = true,
                          .lab = request.lab};
    return WorkOffered{request.slot, terms_[terms.id] = terms};
  }

  Event receive(const Send& send) {
    SimulatedLab& lab = labs_.at(send.lab);
    lab.received.push_back(send.delivery);
    return Sent{send.unit, send.delivery != Delivery::kFinished ? Outcome::kHandedBack
                           : lab.server == Server::kRejecting   ? Outcome::kRejected
                                                                : Outcome::kCredited};
  }

  void perform(const Action& action) {
    const Failure down{Fault::kNetwork, {"cannot connect", "Check the network"}};
    std::visit(
        Overloaded{[&](const RequestWork& request) {
                     call(
                         request.lab, [=, this] { return offer(request); },
                         RequestFailed{request.slot, down, request.lab}, true);
                   },
                   [&](const InstallCore& install) {
                     after(1s, [=, this] { deliver(CoreInstalled{install.unit, {.native = true}}); });
                   },
                   [&](const Download& download) {
                     call(
                         download.lab, [=, this] { return Downloaded{terms_.at(download.unit)}; },
                         JobFailed{download.unit, down});
                   },
                   [&](const Send& send) {
                     call(
                         send.lab, [=, this] { return receive(send); }, JobFailed{send.unit, down});
                   },
                   [&](const LaunchCore& launch) {
                     cores_[launch.run] = {launch};
                     after(1s, [this, run = launch.run] { run_core(run); });
                   },
                   [&](const ReleaseCore& release) { cores_.at(release.run).launch.hold = false; },
                   [&](const StopCore& stop) { cores_.at(stop.run).stopping = true; },
                   [&](const PruneCores& prune) { kept_cores_ = prune.keep; },
                   [&](const RemoveLab& remove) { removed_.push_back(remove.lab); }, [](const auto&) {}},
        action);
  }

  void run_core(RunId run) {
    const Core core = cores_.at(run);
    SimulatedLab& lab = labs_.at(core.launch.lab);
    const std::int64_t total = lab.unit_length / 1s;
    std::int64_t& done = steps_[core.launch.unit];
    if (core.launch.task == coreapi::Task::kSelfTest && lab.server == Server::kBadCore) {
      deliver(CoreExited{.run = run,
                         .verdict = coreapi::Verdict{coreapi::Outcome::kDeviceFault, "wrong forces"}});
      return;
    }
    if (core.stopping || core.launch.task != coreapi::Task::kFold || done == total) {
      const coreapi::Verdict verdict{core.stopping ? coreapi::Outcome::kInterrupted
                                                   : coreapi::Outcome::kFinished};
      deliver(CoreExited{.run = run, .verdict = verdict, .has_result = !core.stopping});
      return;
    }
    done += core.launch.hold ? 0 : 1;
    lab.gpu_time += core.launch.hold ? 0s : 1s;
    after(1s, [this, run] { run_core(run); });
    deliver(CoreProgressed{
        run, {core.launch.hold ? coreapi::Phase::kHeld : coreapi::Phase::kStepping, done, total}});
  }

  State state_;
  Now now_{MonoTime(1h), WallTime(1000h)};
  int cards_ = 1;
  Duration length_{};
  std::multimap<MonoTime, std::function<void()>> tasks_;
  std::map<UnitId, UnitTerms> terms_;
  std::map<UnitId, std::int64_t> steps_;
  std::map<RunId, Core> cores_;
  std::map<LabId, LabAccountRecord> stored_;
};

class LabShares : public SeveralLabs, public testing::WithParamInterface<std::tuple<int, int, int>> {};

TEST_P(LabShares, HoldOverADayWhateverTheUnitsLengths) {
  const auto [a_minutes, b_minutes, cards] = GetParam();
  start({{"a", {70, a_minutes * 1min}}, {"b", {30, b_minutes * 1min}}}, cards);

  run_for(24h);

  fmt::print("{:.2f}% and {:.2f}%\n", percent("a"), percent("b"));
  EXPECT_NEAR(percent("a"), 70, 2);
  EXPECT_NEAR(percent("b"), 30, 2);
  EXPECT_THAT(kept_cores_, testing::UnorderedElementsAre("core of a", "core of b"));
}

INSTANTIATE_TEST_SUITE_P(Minutes, LabShares,
                         testing::Values(std::tuple(20, 20, 1), std::tuple(5, 40, 1), std::tuple(60, 3, 1),
                                         std::tuple(31, 17, 2)));

TEST_F(SeveralLabs, SharesOutliveRestarts) {
  max_units_ = 1;
  start({{"a", {70, 10min}}, {"b", {30, 10min}}});

  for (int day = 0; day < 10; ++day) {
    run_for(11min);
    restart_between_units();
  }

  EXPECT_EQ(std::tuple(labs_["a"].received.size(), labs_["b"].received.size()), std::tuple(7, 3));
}

TEST_F(SeveralLabs, ABackupFoldsOnlyWhileTheOthersHaveNoWork) {
  start({{"a", {1, 20min}}, {"backup", {0, 20min}}});
  run_for(6h);
  EXPECT_EQ(percent("backup"), 0);

  labs_["a"].server = Server::kNoWork;
  run_for(20min);
  run_for(6h);
  EXPECT_GT(percent("backup"), 99.5);

  labs_["a"].server = Server::kUp;
  run_for(21min);
  run_for(6h);
  EXPECT_EQ(percent("backup"), 0);
}

class LabOutage : public SeveralLabs, public testing::WithParamInterface<Server> {};

TEST_P(LabOutage, LeavesNoCardWaitingAndLosesNoResult) {
  start({{"a", {70, 20min}}, {"b", {30, 20min}}});
  run_for(10min);

  labs_["a"].server = GetParam();
  run_for(24h);

  fmt::print("The card was busy {:.2f}% of the time\n", percent("a") + percent("b"));
  EXPECT_GT(percent("a") + percent("b"), 99.8);
  EXPECT_GT(labs_["b"].received.size(), 68);
  EXPECT_EQ(status().lab("a")->trouble->text, GetParam() == Server::kNoWork ? "no work" : "cannot connect");
  EXPECT_EQ(status().lab("b")->trouble, std::nullopt);

  labs_["a"].server = Server::kUp;
  run_for(24h);

  // It is paid an hour of what it missed, and no more.
  EXPECT_NEAR(percent("a"), 70 + 100.0 / 24, 2);
  EXPECT_THAT(labs_["a"].received, testing::Each(Delivery::kFinished));
  EXPECT_LE(status().lab("a")->units, 2);
}

INSTANTIATE_TEST_SUITE_P(Kinds, LabOutage,
                         testing::Values(Server::kNoWork, Server::kRefusing, Server::kSilent,
                                         Server::kSilentAfterOffer));

TEST_F(SeveralLabs, OneThatRejectsEveryResultDoesNotSlowTheOther) {
  start({{"a", {70, 5min, Server::kRejecting}}, {"b", {30, 5min}}});

  run_for(12h);

  EXPECT_GT(percent("a") + percent("b"), 99.5);
  EXPECT_GT(percent("b"), 75);
}

TEST_F(SeveralLabs, OneWhoseCoreFailsItsTestNeitherTakesTheCardNorGetsItBlamed) {
  start({{"a", {70, 20min, Server::kBadCore}}, {"b", {30, 20min}}});

  run_for(12h);

  EXPECT_GT(percent("b"), 99);
  EXPECT_EQ(status().lab("a")->trouble->text, "its core failed the self-test");
  EXPECT_EQ(alerts_, 0);
}

TEST_F(SeveralLabs, AWaitingSlotGivesEachOnesReason) {
  start({{"a", {70, 5min, Server::kNoWork}}, {"b", {30, 5min, Server::kRefusing}}});

  run_for(10min);

  EXPECT_EQ(status().slots.at(0).reason->text, "a: no work; b: cannot connect");
  EXPECT_EQ(status().lab("b")->trouble->remedy, "Check the network");
}

TEST_F(SeveralLabs, LeavingFinishesTheUnitAndThenRemovesTheLab) {
  start({{"a", {70, 20min}}, {"b", {30, 20min}}});
  run_for(10min);

  labs_["a"].leaving = Leaving::kFinish;
  labs_["a"].server = Server::kRefusing;
  configure();
  run_for(2h);
  EXPECT_THAT(removed_, testing::IsEmpty());

  labs_["a"].server = Server::kUp;
  run_for(2h);
  EXPECT_THAT(labs_["a"].received, testing::ElementsAre(Delivery::kFinished));
  EXPECT_THAT(removed_, testing::ElementsAre("a"));
  EXPECT_GT(percent("b"), 99.5);
}

TEST_F(SeveralLabs, LeavingCanHandTheUnitBackAtOnce) {
  start({{"a", {70, 20min}}, {"b", {30, 20min}}});
  run_for(10min);

  labs_["a"].leaving = Leaving::kHandBack;
  configure();
  run_for(1min);

  EXPECT_THAT(labs_["a"].received, testing::ElementsAre(Delivery::kHandedBack));
  EXPECT_THAT(removed_, testing::ElementsAre("a"));
  EXPECT_TRUE(status().lab("b")->folding);
}

}  // namespace
}  // namespace pleat::engine
