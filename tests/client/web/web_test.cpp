#include "pleat/client/config/web.h"

#include <algorithm>

#include "pleat/base/files.h"
#include "pleat/client/web/admission.h"
#include "pleat/client/web/metrics.h"
#include "pleat/client/web/recorder.h"
#include "pleat/contracts/coreapi/viewer.h"
#include "pleat/system/net/websocket.h"

#include "support/testing.h"

namespace pleat::web {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using control::Rights;
using testing::HasSubstr;

class WebSocket : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(socket_.accept({.method = "GET",
                                .headers = {{"host", "rig"},
                                            {"connection", "keep-alive, Upgrade"},
                                            {"upgrade", "websocket"},
                                            {"sec-websocket-version", "13"},
                                            {"sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ=="}}}));
    ASSERT_THAT(std::exchange(written_, {}), HasSubstr("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
  }

  /// The status code with which the server closes on reading `bytes`.
  int closing_code(const std::string& bytes) {
    socket_.add(bytes);
    EXPECT_THROW(socket_.next(), Error);
    EXPECT_THAT(written_, testing::StartsWith("\x88\x02"));
    return static_cast<std::uint8_t>(written_.at(2)) << 8 | static_cast<std::uint8_t>(written_.at(3));
  }

  std::string written_;
  net::WebSocket socket_{5, [this](std::string_view bytes) { written_ += bytes; }};
};

TEST_F(WebSocket, JoinsFramesThatArriveByteByByteAroundAPing) {
  // "Hel", a ping, and "lo", with the mask of RFC 6455's examples.
  const std::string bytes =
      "\x01\x83\x37\xfa\x21\x3d\x7f\x9f\x4d"
      "\x89\x80\x37\xfa\x21\x3d"
      "\x80\x82\x37\xfa\x21\x3d\x5b\x95";
  std::vector<std::string> messages;
  for (const char byte : bytes + bytes) {
    socket_.add({&byte, 1});
    while (const std::optional<std::string> message = socket_.next()) {
      messages.push_back(*message);
      socket_.send("!");
    }
  }

  EXPECT_THAT(messages, testing::ElementsAre("Hello", "Hello"));
  EXPECT_EQ(written_, "\x8a\0\x81\x01!\x8a\0\x81\x01!"s);
}

TEST_F(WebSocket, RefusesAFrameWithoutAMask) {
  EXPECT_EQ(closing_code("\x81\x05"), 1002);
}

TEST_F(WebSocket, RefusesAnOversizeMessageBeforeItsPayloadArrives) {
  EXPECT_EQ(closing_code("\x01\x83\0\0\0\0Hel\x80\x83\0\0\0\0"s), 1009);
}

TEST_F(WebSocket, RefusesTextThatIsNotUtf8) {
  EXPECT_EQ(closing_code("\x81\x83\0\0\0\0Zo\xeb"s), 1007);
}

TEST_F(WebSocket, ClosesWithoutWaitingAndThenSendsNothing) {
  socket_.close(1008);
  socket_.send("late");

  EXPECT_EQ(written_, "\x88\x02\x03\xf0");
}

TEST(Admission, AnotherMachineAlwaysNeedsThePassword) {
  config::Values values{{"allow", "127.0.0.1 192.0.2.0/24"}, {"command-allow-no-pass", "0/0"}};
  control::Gate gate;
  gate.configure(config::to_settings({.values = values}).access);
  EXPECT_EQ(rights_of(gate, {.address = "127.0.0.1", .is_own = true}, {}), Rights::kOperator);
  EXPECT_EQ(rights_of(gate, {"127.0.0.1"}, {}), Rights::kWatcher);
  EXPECT_EQ(rights_of(gate, {"192.0.2.1"}, {}), Rights::kNone);

  values["password"] = "secret";
  gate.configure(config::to_settings({.values = values}).access);
  EXPECT_EQ(rights_of(gate, {"192.0.2.1"}, {}), Rights::kStranger);
  EXPECT_EQ(rights_of(gate, {"198.51.100.1"}, {}), Rights::kNone);
}

TEST(Admission, NamesAndOriginsMatchWholeOrNotAtAll) {
  const auto passes = [](const std::string& host, const std::string& origin) {
    return !check_site({.headers = {{"host", host}, {"origin", origin}}},
                       {{"rig"}, {"https://*.friend.test"}});
  };
  for (const std::string host : {"localhost:7396", "[::1]:7396", "[::1]", "192.0.2.1", "RIG:1"}) {
    EXPECT_TRUE(passes(host, "http://" + host)) << host;
  }
  for (const std::string host : {"", "localhost.evil.test", "127.0.0.1.evil.test", "rig:1; x"}) {
    EXPECT_FALSE(passes(host, "http://" + host)) << host;
  }
  EXPECT_TRUE(passes("rig", "https://friend.test"));
  for (const char* origin :
       {"", "http://a.friend.test", "https://unfriend.test", "https://a.friend.test.evil.test"}) {
    EXPECT_FALSE(passes("rig", origin)) << origin;
  }
}

TEST(HttpAddresses, TakeTheSpellingsOfBothClients) {
  EXPECT_THAT(config::parse_http_addresses("0:7396, [::1]:80 localhost"),
              testing::ElementsAre(config::ListenAddress{"0.0.0.0", 7396}, config::ListenAddress{"::1", 80},
                                   config::ListenAddress{"127.0.0.1", 7396}));
  EXPECT_ERROR(config::parse_http_addresses("127.0.0.1:70000"), "such as 127.0.0.1:7396");
}

TEST(Recorder, KeepsADayInABoundedRing) {
  Recorder recorder;
  engine::Now now{MonoTime(1h), WallTime(1000h)};
  for (const MonoTime end = now.mono + 72h; now.mono < end; now = {now.mono + 1s, now.wall + 1s}) {
    if (recorder.sample_is_due(now.mono)) {
      recorder.sample({.slots = {{}}}, now);
    }
  }

  EXPECT_EQ(recorder.samples().size(), Recorder::kMaxSamples);
  EXPECT_GE(now.wall - recorder.samples().front().time, 23h);
  EXPECT_LE(now.wall - recorder.samples().front().time, 25h);
}

TEST(Metrics, CountStepsFromTheCheckpointAndShowSensorsAndFallbacks) {
  Recorder recorder;
  recorder.count(engine::Tick{}, {.actions = {engine::LaunchCore{.run = 4, .slot = 1}}});
  recorder.count(engine::CoreOpened{4, {.platform = "OpenCL", .fallbacks = {{"CUDA"}}}}, {});
  recorder.count(engine::CoreProgressed{4, {coreapi::Phase::kLoading, 0, 1000}}, {});
  recorder.count(engine::CoreProgressed{4, {coreapi::Phase::kStepping, 500, 1000}}, {});
  recorder.count(engine::CoreProgressed{4, {coreapi::Phase::kStepping, 530, 1000}}, {});
  const engine::Status status{
      .slots = {{.id = 1, .description = "a \"card\"\n", .temperature_c = 61, .power_w = 180.5}},
      .units = {{.record = {.slot = 1, .ns_per_day = 500}, .running = true}}};

  const std::string text = metrics_text(status, recorder.counters(), {});

  for (const char* line :
       {"pleat_slot_steps_total{slot=\"1\"} 30\n", "pleat_fallbacks_total{slot=\"1\",platform=\"CUDA\"} 1\n",
        "pleat_slot_temperature_celsius{slot=\"1\"} 61\n", "pleat_slot_power_watts{slot=\"1\"} 180.5\n",
        "pleat_slot_simulated_seconds_per_day{slot=\"1\"} 5e-07\n", R"(description="a \"card\"\\x0a")"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST(ViewerFiles, AreCheckedAndCannotCarryMarkupOrDanglingBonds) {
  const TemporaryDirectory folder;
  const auto topology = [&](const std::string& text) {
    write_file_atomically(folder.path() / "viewerTop.json", text);
    return to_json(coreapi::read_viewer_topology(folder.path()).value());
  };
  const auto frame = [&](const std::string& text) {
    write_file_atomically(folder.path() / "viewerFrame0.json", text);
    return coreapi::to_json(coreapi::read_viewer_frame(folder.path(), 0, 1).value());
  };
  EXPECT_FALSE(coreapi::read_viewer_topology(folder.path()));
  EXPECT_EQ(topology(R"({"units": "A", "atoms": [["\"]", 0, 1.5, 12, 6]], "bonds": []})"),
            R"({"atoms":[["?]",0,1.5,12,6]],"bonds":[]})");
  EXPECT_ERROR(topology(R"({"atoms": [["C", 0, 1.5, 12, 6]], "bonds": [[0, 1]]})"), "bonds between them");
  EXPECT_EQ(frame("[[1.25, -2, 3e-1]]"), "[[1.25,-2,0.3]]");
  for (const char* bad :
       {"[[1, 2]]", "[[1, 2, 3], [1, 2, 3]]", "[[1, 2, 1e300]]", "[[[1, 2, 3]]]", "[[1, 2, 3]"}) {
    EXPECT_ERROR(frame(bad), "1 positions") << bad;
  }
  EXPECT_EQ(coreapi::count_viewer_frames(folder.path()), 1);
}

}  // namespace
}  // namespace pleat::web
