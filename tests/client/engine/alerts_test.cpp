#include "pleat/base/version.h"

#include "support/engine_driver.h"
#include "support/testing.h"

namespace pleat::engine {
namespace {

class Alerts : public testing::Test, public EngineDriver {
 protected:
  void start(const std::vector<Alert>& stored = {}) {
    state = {};
    send(Restored{.alerts = stored});
    send(Configured{{.labs = {{.name = "lab"}}, .alert_after = 30min}, {gpu_slot(0)}});
  }

  void fail_for(Duration length, Fault fault = Fault::kNetwork) {
    for (const MonoTime end = now.mono + length; now.mono < end; pass(1min)) {
      while (asked<RequestWork>()) {
        send(RequestFailed{take<RequestWork>().slot, {fault, {"no server", "Wait"}}});
      }
    }
  }

  void fold() {
    pass(5min);
    const RunId run = start_folding("unit");
    send(CoreProgressed{run, {coreapi::Phase::kStepping, 1, 100}});
    pass(1s);
    send(CoreProgressed{run, {coreapi::Phase::kStepping, 2, 100}});
  }

  std::vector<std::string> told() const {
    std::vector<std::string> texts;
    texts.reserve(alerts.size());
    for (const AlertChange& change : alerts) {
      texts.push_back((change.ended ? "over: " : "") + change.alert.reason.text);
    }
    return texts;
  }
};

TEST_F(Alerts, ASlotThatCannotFoldIsToldOfOnceAndItsEndOnceAcrossARestart) {
  start();
  fail_for(29min);
  EXPECT_THAT(told(), testing::IsEmpty());

  fail_for(5h);
  EXPECT_TRUE(slot().stalled);
  start({alerts.at(0).alert});
  fail_for(5h);
  fold();

  EXPECT_THAT(told(), testing::ElementsAre("slot 0 (gpu:00) has not folded for 30m 00s: no server",
                                           "over: slot 0 is folding again"));
  EXPECT_FALSE(slot().stalled);
}

TEST_F(Alerts, ALackOfWorkIsOneButLeavesTheSlotHealthy) {
  start();

  fail_for(1h, Fault::kNoWork);

  EXPECT_EQ(alerts.size(), 1);
  EXPECT_FALSE(slot().stalled);
}

TEST_F(Alerts, APauseIsNoneAndItsTimeDoesNotCount) {
  start();
  fail_for(20min);
  send(SetIntent{.intent = Intent::kPause});
  pass(24h);
  send(SetIntent{.intent = Intent::kFold});
  fail_for(20min);
  EXPECT_THAT(told(), testing::IsEmpty());

  fail_for(20min);
  send(SetIntent{.intent = Intent::kPause});
  EXPECT_EQ(told().at(1), "over: slot 0 is paused");
}

TEST_F(Alerts, AQuarantineIsOneAlertHoweverLongItLasts) {
  start();
  for (int tries = 0; tries < 6; ++tries) {
    offer(std::to_string(tries));
    end(take<LaunchCore>().run, coreapi::Outcome::kDeviceFault, "wrong forces");
    pass(15min);
  }

  fold();

  EXPECT_THAT(told(),
              testing::ElementsAre("slot 0 (gpu:00) is quarantined: the self-test failed: wrong forces",
                                   "over: slot 0 has passed its self-test"));
}

TEST_F(Alerts, ANewerClientIsOneUntilThisOneIsAsNew) {
  const std::string own(version());
  start();
  send(NewsHeard{"", {.client_version = "0.0.1"}});
  send(NewsHeard{"", {.client_version = "10.0.0"}});
  start({alerts.at(0).alert});
  send(NewsHeard{"", {.client_version = "10.0.0"}});
  send(NewsHeard{"", {.client_version = own}});

  EXPECT_THAT(told(), testing::ElementsAre("lab announces Pleat 10.0.0, and this is " + own,
                                           "over: lab announces no Pleat newer than this one, " + own));
}

}  // namespace
}  // namespace pleat::engine
