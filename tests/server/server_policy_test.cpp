#include "pleat/server/api/service.h"

#include "src/server/dispatch/matching.h"
#include "support/testing.h"

namespace pleat::server {
namespace {

using namespace std::chrono_literals;

TEST(Resting, StartsAtTheThirdFailureAndDoublesUpToSixHours) {
  EXPECT_EQ(rest_after(2), 0min);
  EXPECT_EQ(rest_after(3), 1min);
  EXPECT_EQ(rest_after(4), 2min);
  EXPECT_EQ(rest_after(11), 256min);
  EXPECT_EQ(rest_after(12), 6h);
  EXPECT_EQ(rest_after(1000), 6h);
}

TEST(MeasuredSpeed, CountsForAWeek) {
  const WallTime then = wall_now();
  const std::vector<Contribution> history{{.project = 1, .speed = 10, .time = then},
                                          {.project = 2, .speed = 20, .time = then + 24h}};

  EXPECT_EQ(estimate_time(history, 1, 1000, 100, then + 167h), 100s);
  EXPECT_EQ(estimate_time(history, 1, 1000, 100, then + 168h), 50s);
  EXPECT_EQ(estimate_time(history, 1, 1000, 100, then + 192h), std::nullopt);
}

// Over a socket every test is on loopback, where the header is believed anyway.
TEST(ForwardedFor, IsBelievedFromAfarOnlyWithTrustProxy) {
  const TemporaryDirectory folder;
  Site::create(folder.path(), {.url = "http://127.0.0.1:1"}, {}, {.bits = 2048}, {}, wall_now());
  Site site(folder.path());
  const auto refusals = [&](bool trust_proxy) {
    Service service(site, {.requests_per_second = 1, .trust_proxy = trust_proxy});
    int refused = 0;
    for (int sender = 0; sender < 100; ++sender) {
      net::ServerRequest request{{}, "192.0.2.1"};
      request.method = "GET";
      request.path = "/root.pem";
      request.headers["x-forwarded-for"] = fmt::format("198.51.100.{}", sender);
      refused += std::get<net::ServerReply>(service.answer(request)).status == 200 ? 0 : 1;
    }
    return refused;
  };

  EXPECT_GT(refusals(false), 0);
  EXPECT_EQ(refusals(true), 0);
}

}  // namespace
}  // namespace pleat::server
