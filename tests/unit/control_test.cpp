#include "pleat/control/command_socket.h"

#include "support/fake_backend.h"
#include "support/testing.h"

namespace pleat::control {
namespace {

using namespace engine;
using testing::HasSubstr;

class Control : public testing::Test, public FakeBackend {
 protected:
  Control() {
    send(Configured{{}, {gpu_slot(0)}});
    run_ = start_folding("a");
  }

  RunId run_;
};

TEST_F(Control, StatusShowsProgressSpeedAndWhyAPlatformWasPassedOver) {
  send(CoreOpened{run_,
                  {.platform = "OpenCL", .fallbacks = {{"CUDA", "error 218", "Upgrade to driver 580"}}}});
  send(CoreProgressed{run_, {coreapi::Phase::kStepping, 0, 100}});
  pass(1min);
  send(CoreProgressed{run_, {coreapi::Phase::kStepping, 25, 100, 0, 0, 120.5}});

  EXPECT_EQ(execute(*this, "status"),
            "Slot 00  RUNNING  gpu:00\n"
            "  Platform  OpenCL\n"
            "  No CUDA   error 218\n"
            "  Fix       Upgrade to driver 580\n"
            "  Unit 00   project 0 (run 0, clone 0, gen 0)\n"
            "            [#####...............] 25.0%, stepping, 120.5 ns/day, 3m 00s left\n");
}

TEST_F(Control, PauseStopsTheCoreAndTheStatusSaysHowToGoOn) {
  EXPECT_EQ(execute(*this, "pause 00"), "");
  end(take<StopCore>().run, coreapi::Outcome::kInterrupted);

  EXPECT_THAT(execute(*this, "status-json"),
              HasSubstr(R"("status":"PAUSED","reason":"paused by user","remedy":"Run pleatctl unpause")"));
}

TEST_F(Control, RefusesWhatDoesNotExistAndChangesNothing) {
  EXPECT_THAT(execute(*this, "pause 7"), HasSubstr("PyON 1 error\n\"there is no slot '7'"));
  EXPECT_THAT(execute(*this, "dump WU09"), HasSubstr("there is no unit 'WU09'"));
  EXPECT_EQ(execute(*this, "dump"), "ERROR: Invalid number of arguments 0 for function 'dump'\n");
  EXPECT_EQ(execute(*this, "fly"), "ERROR: unknown command or variable 'fly'\n");
  EXPECT_FALSE(asked<StopCore>());
}

TEST_F(Control, DumpsAFinishedResultOnlyIfItCannotBeDelivered) {
  end(run_, coreapi::Outcome::kFinished);

  EXPECT_THAT(execute(*this, "dump 0"), HasSubstr("already on its way to the server"));
  send(JobFailed{take<Send>().unit, {Fault::kNetwork, {"the project is gone"}}});
  EXPECT_EQ(execute(*this, "dump 0"), "");
  EXPECT_EQ(take<Send>().delivery, Delivery::kDumped);
}

}  // namespace
}  // namespace pleat::control
