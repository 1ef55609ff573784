#include "pleat/base/files.h"
#include "pleat/client/control/machines.h"
#include "pleat/client/control/pyon.h"
#include "pleat/client/control/session.h"
#include "pleat/client/control/status_format.h"
#include "pleat/client/control/words.h"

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

  /// All that the session sends until it has nothing more to do at this time.
  std::string take_output() {
    std::string output;
    for (Session::Turn turn{.next = now.mono}; turn.next == now.mono; output += turn.output) {
      turn = session_.work(now.mono);
    }
    return output;
  }

  std::string say(const std::string& line) {
    session_.receive(line + "\n");
    return take_output();
  }

  /// Without the framing.
  std::string execute(const std::string& line) {
    const std::string reply = say(line);
    EXPECT_TRUE(reply.starts_with('\n') && reply.ends_with("> ")) << reply;
    return reply.substr(1, reply.size() - 3);
  }

  std::string after(Duration wait) {
    pass(wait);
    return take_output();
  }

  RunId run_;
  TemporaryDirectory folder_;
  Surroundings shared_{.backend = *this, .log_file = folder_.path() / "log.txt", .started = now.mono};
  Session session_{shared_, std::nullopt};
};

TEST_F(Control, StatusShowsProgressSpeedAndWhyAPlatformWasPassedOver) {
  send(CoreOpened{run_,
                  {.platform = "OpenCL", .fallbacks = {{"CUDA", "error 218", "Upgrade to driver 580"}}}});
  send(CoreProgressed{run_, {coreapi::Phase::kStepping, 0, 100}});
  pass(1min);
  send(CoreProgressed{run_, {coreapi::Phase::kStepping, 25, 100, 0, 0, 120.5}});

  EXPECT_EQ(execute("status"),
            "Slot 00  RUNNING  gpu:00\n"
            "  Platform  OpenCL\n"
            "  No CUDA   error 218\n"
            "  Fix       Upgrade to driver 580\n"
            "  Unit 00   project 0 (run 0, clone 0, gen 0)\n"
            "            [#####...............] 25.0%, stepping, 120.5 ns/day, 3m 00s left\n");
}

TEST(StatusText, ShowsProblemsSensorsNotesAndPoints) {
  const Status status{.problems = {{"a bad edit", "Mend it"}},
                      .idle = false,
                      .slots = {{.description = "gpu:1:0 Card",
                                 .state = SlotState::kRunning,
                                 .usage_percent = 60,
                                 .temperature_c = 71.4,
                                 .power_w = 250,
                                 .concurrency = 2,
                                 .notes = {{"no fan"}}}},
                      .units = {{.running = true, .activity = "stepping", .points_per_day = 1250375},
                                {.running = true, .activity = "stepping", .points_per_day = 625}}};

  EXPECT_EQ(status_text(status),
            "Problem: a bad edit. Mend it\n"
            "Slot 00  RUNNING  gpu:1:0 Card\n"
            "  Device    71 C, 250 W, held to 60% usage, 2 units at once\n"
            "  Note      no fan\n"
            "  Unit 00   project 0\n"
            "            stepping, 1,250,375 points/day\n"
            "  Unit 00   project 0\n"
            "            stepping, 625 points/day\n"
            "In all: 1,251,000 points/day\n"
            "Machine: in use\n");
}

TEST(Machines, AreSummedUpByTheirSpeedTheirHottestDeviceAndTheirGravestTrouble) {
  const Status rig{
      .slots = {{.state = SlotState::kRunning, .temperature_c = 71},
                {.id = 1, .state = SlotState::kReady, .reason = Reason{"no work"}, .temperature_c = 40},
                {.id = 2, .state = SlotState::kFailed, .reason = Reason{"wrong\nforces", "Cool it"}}},
      .units = {{.record = {.ns_per_day = 120.5}, .running = true, .points_per_day = 2000},
                {.record = {.ns_per_day = 99}}}};
  const MachineReport report = summarize_machine("rig:1", status_json(rig));

  EXPECT_EQ(
      machines_text({report, report, {"off:1", MachineState::kAway}}),
      "Machine  State      Folding     ns/day     Points/day   Heat  Trouble\n"
      "rig:1    folding        1/3      120.5          2,000   71 C  slot 2: wrong\\x0aforces. Cool it\n"
      "rig:1    folding        1/3      120.5          2,000   71 C  slot 2: wrong\\x0aforces. Cool it\n"
      "off:1    away             -          -              -      -\n"
      "In all   2 of 3         2/6      241.0          4,000   71 C\n");
}

TEST(History, CsvKeepsTextAsText) {
  const ClosedUnit unit{{.terms = {.id = "-abc", .title = "=title"},
                         .platform = "@CUDA",
                         .energy_wh = 1.5,
                         .failure = " =1+\"2\",\n3"}};

  EXPECT_THAT(
      history_csv({unit}),
      testing::EndsWith(
          R"(,"'-abc",0,0,0,0,0,credited,0.00,"'@CUDA",0.000,0,1.500,"","' =1+""2"",\x0a3","","'=title",0)"
          "\n"));
}

TEST_F(Control, PauseStopsTheCoreAndTheStatusSaysHowToGoOn) {
  EXPECT_EQ(execute("pause 00"), "");
  end(take<StopCore>().run, coreapi::Outcome::kInterrupted);

  EXPECT_THAT(execute("status-json"),
              HasSubstr(R"("status":"PAUSED","reason":"paused by user","remedy":"Run pleatctl unpause")"));
}

TEST_F(Control, RefusesWhatDoesNotExistAndChangesNothing) {
  EXPECT_THAT(execute("pause 7"), HasSubstr("PyON 1 error\n\"there is no slot '7'"));
  EXPECT_THAT(execute("dump WU09"), HasSubstr("there is no unit 'WU09'"));
  EXPECT_EQ(execute("dump"), "ERROR: Invalid number of arguments 0 for function 'dump'\n");
  EXPECT_EQ(execute("fly"), "ERROR: unknown command or variable 'fly'\n");
  EXPECT_FALSE(asked<StopCore>());
}

TEST_F(Control, DumpsAFinishedResultOnlyIfItCannotBeDelivered) {
  end(run_, coreapi::Outcome::kFinished);

  EXPECT_THAT(execute("dump 0"), HasSubstr("already on its way to the server"));
  send(JobFailed{take<Send>().unit, {Fault::kNetwork, {"the project is gone"}}});
  EXPECT_EQ(execute("dump 0"), "");
  EXPECT_EQ(take<Send>().delivery, Delivery::kDumped);
}

TEST_F(Control, RefusesToHandBackWhatTheCoreCannotPack) {
  state.units.at("a").core->native = false;

  EXPECT_THAT(execute("hand-back 0"), HasSubstr("cannot pack its checkpoint"));
  EXPECT_FALSE(asked<StopCore>());
}

TEST_F(Control, QueueInfoSpellsTimesAndProgressAsFahClientDoes) {
  send(CoreProgressed{run_, {coreapi::Phase::kStepping, 0, 100}});
  for (int step = 1; step <= 29; ++step) {
    pass(1min);
    send(CoreProgressed{run_, {coreapi::Phase::kStepping, step, 100}});
  }

  const std::string units = execute("queue-info");

  EXPECT_THAT(units, HasSubstr(R"("percentdone": "29.00%", "eta": "1 hours 11 mins")"));
  EXPECT_THAT(units, HasSubstr(R"("totalframes": 100, "framesdone": 29)"));
  EXPECT_EQ(execute("uptime"), "29m  0s");
}

TEST_F(Control, AnUpdateIsPushedAtItsRateAndOnlyWhenItHasChanged) {
  const std::string slots = "\nPyON 1 num-slots\n1\n---\n";
  EXPECT_EQ(say("updates add 0 4 $heartbeat\nupdates add 1 1 $(num-slots)"),
            "\n> \n> \nPyON 1 heartbeat\n0\n---\n" + slots);

  EXPECT_EQ(after(3s), "");
  EXPECT_EQ(after(1s), "\nPyON 1 heartbeat\n1\n---\n");
  EXPECT_EQ(say("updates del 0\nupdates reset"), "\n> \n> " + slots);
  EXPECT_EQ(execute("updates list"), "1 1 $(num-slots)\n");
  EXPECT_EQ(execute("updates clear"), "");
  EXPECT_EQ(session_.work(now.mono).next, std::nullopt);
}

TEST_F(Control, ExpressionsNestAndKeepFahClientsEscapes) {
  EXPECT_EQ(execute(R"x(eval "$(add 1 $(mul 2 '3'))\n" \$a\\ $none 'b c')x"), "7\\\n$a\\b c");
  EXPECT_EQ(execute("set who 'A B'"), "");
  EXPECT_EQ(execute("if $(not $(less 10 9)) $who $shutdown"), "A B");
  EXPECT_FALSE(state.shutting_down);
  EXPECT_THAT(execute("eval 'open"), HasSubstr("is not closed"));
  EXPECT_THAT(say("updates add 0 1 $(updates clear)"), HasSubstr("cannot be used in an update"));
}

TEST_F(Control, OneLineCannotAskForUnboundedWork) {
  std::string line = "eval ";
  for (int i = 0; i < 500; ++i) {
    line += "$(eval ";
  }

  EXPECT_THAT(execute(line + std::string(500, ')')), HasSubstr("at most 32 commands"));
}

TEST_F(Control, SleepHoldsBackThePromptAndTheLinesBehindIt) {
  EXPECT_EQ(say("sleep 2\neval x"), "");
  EXPECT_EQ(after(2s), "\n> \nx> ");
}

TEST_F(Control, TheLogGoesInPiecesThatHfmCanJoinAndRestartsAfterARotation) {
  for (const std::size_t size : {0, 100, 64000, 65500, 65536, 131072, 150000}) {
    std::string log;
    while (log.size() < size) {
      log += std::string(std::min<std::size_t>(size - log.size(), 50) - 1, '\xe9') + "\n";
    }
    write_file_atomically(shared_.log_file, log + "unfinished");
    session_.receive("log-updates restart\n");
    EXPECT_EQ(session_.work(now.mono).output, "\n> ");

    std::string joined;
    bool complete = false;
    for (std::string message; !(message = session_.work(now.mono).output).empty();) {
      const PyonText piece = read_pyon_text(message).value();
      EXPECT_EQ(piece.name, joined.empty() ? "log-restart" : "log-update");
      joined += piece.text;
      complete = complete || message.size() < 65535;
      EXPECT_TRUE(complete ? joined.empty() || joined.ends_with('\n') : piece.text.size() == 65536) << size;
    }
    EXPECT_TRUE(complete && joined == log) << size;
  }

  OutputFile(shared_.log_file).write("\n");
  write_file_atomically(shared_.log_file, "new\n");
  EXPECT_EQ(after(250ms),
            "\nPyON 1 log-update\n\"unfinished\\n\"\n---\n\nPyON 1 log-restart\n\"new\\n\"\n---\n");
}

TEST(Words, AQuotedWordAndAPyonStringComeBackAsTheyWere) {
  for (const std::string text : {"", "a b", "$(x) \\ \"'\n", "---", "Zo\u00eb \u20ac \U0001f9ec"}) {
    const Words words = split_words(quote_word(text));
    ASSERT_EQ(words.size(), 1);
    EXPECT_EQ(expand_word(words[0], Escapes::kValue, [](std::string_view) { return "ran"; }), text);
    EXPECT_EQ(read_pyon_text(pyon_message("text", pyon_string(text))).value().text, text);
  }
  EXPECT_EQ(pyon_string("\u00eb---\x1b"), R"("\u00eb--\u002d\u001b")");
}

TEST(Access, AddressListsFollowFahClientsGrammar) {
  const AddressRule rule(config::parse_address_list("127.0.0.1, 10.1.2.3/16junk;192.168.0.5-192.168.0.9 rig"),
                         config::parse_address_list("0/0"));

  for (const char* peer : {"::1", "::ffff:10.1.255.255", "10.1.0.0", "192.168.0.9"}) {
    EXPECT_TRUE(rule.passes(peer)) << peer;
  }
  for (const char* peer : {"127.0.0.2", "10.2.0.0", "192.168.0.10", "fe80::1", "0.0.0.7", ""}) {
    EXPECT_FALSE(rule.passes(peer)) << peer;
  }
  EXPECT_TRUE(rule.passes("0.0.0.7", {{"rig", {7}}}));
  EXPECT_TRUE(AddressRule(config::parse_address_list("127.0.0.1"), config::parse_address_list("10.0.0.0/8"))
                  .passes("11.0.0.1"));
  EXPECT_FALSE(
      AddressRule(config::parse_address_list("127.0.0.1"), config::parse_address_list("unknown-host"))
          .passes("11.0.0.1"));
  EXPECT_FALSE(AddressRule(config::parse_address_list("localhost 127.0.0.0/8"),
                           config::parse_address_list("0.0.0.0/0"))
                   .passes_other_machines());
  for (const char* bad : {"192.168.1", "10.0.0.256", "10.0.0.0/33", "10.0.0.9-10.0.0.1", "10.0.0.*"}) {
    EXPECT_THROW(config::parse_address_list(bad), Error) << bad;
  }
}

TEST(Access, WrongPasswordsWaitLongerEachTimeAndOnlyTheirOwnAddress) {
  Gate gate;
  gate.configure(config::to_settings({.values = {{"password", "sesame"}}}).access);
  MonoTime time(1h);

  for (const Duration wait : {1s, 2s, 4s, 8s, 8s}) {
    EXPECT_FALSE(gate.try_password("10.0.0.1", "sesamesesame", time).accepted);
    EXPECT_EQ(gate.try_password("10.0.0.1", "sesame", time).retry_at, time + wait);
    EXPECT_TRUE(gate.try_password("10.0.0.2", "sesame", time).accepted);
    time += wait;
  }
  EXPECT_TRUE(gate.try_password("10.0.0.1", "sesame", time).accepted);
}

}  // namespace
}  // namespace pleat::control
