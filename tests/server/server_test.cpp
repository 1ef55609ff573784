#include <array>

#include <netinet/in.h>
#include <sys/socket.h>

#include "pleat/server/api/address.h"
#include "pleat/server/cores/cores.h"
#include "pleat/system/net/http_server.h"

#include "support/testing.h"

namespace pleat::server {
namespace {

using namespace std::chrono_literals;
using protocol::GpuApi;
using protocol::GpuOffer;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

CoreRecord core(const std::string& variant, const std::string& version = "1.9") {
  const bool old = variant == "cuda12";
  return {.key = variant + "-" + version,
          .version = version,
          .manifest = fmt::format(
              R"({{"format":1,"type":80,"version":"","variant":"","openmm":"","min_glibc":"",)"
              R"("platforms":["CUDA","OpenCL","CPU"],"cuda":{{"min_compute":"{}","max_compute":"12.1",)"
              R"("min_driver":"{}","min_driver_release":"{}","bundled":{}}}}})",
              old ? "5.0" : "7.5", old ? "12.9" : "13.0", old ? 575 : 580, variant != "slim")};
}

GpuOffer card(const std::string& compute, const std::string& driver, std::optional<GpuApi> opencl = {}) {
  return {.id = "gpu:" + compute, .cuda = GpuApi{0, 0, compute, driver}, .opencl = std::move(opencl)};
}

/// "core on device", or the reason and the remedy.
std::string choice(const std::vector<CoreRecord>& cores, const std::vector<GpuOffer>& gpus, int cpus = 0) {
  const auto chosen = choose_core(cores, {.cpu = {.count = cpus}, .gpus = gpus});
  if (const auto* misfit = std::get_if<coreapi::Misfit>(&chosen)) {
    return misfit->reason + ". " + misfit->remedy;
  }
  return std::get<CoreChoice>(chosen).core.key + " on " + std::get<CoreChoice>(chosen).gpu.value_or("cpu");
}

TEST(CoreChoice, PrefersBundledCudaThenTheHostsThenASmallDownload) {
  const std::vector all{core("cuda12"), core("cuda13"), core("slim")};

  EXPECT_EQ(choice(all, {card("9.0", "13.0")}), "cuda13-1.9 on gpu:9.0");
  EXPECT_EQ(choice(all, {card("9.0", "12.9")}), "cuda12-1.9 on gpu:9.0");
  EXPECT_EQ(choice(all, {card("6.1", "13.0")}), "cuda12-1.9 on gpu:6.1");
  EXPECT_EQ(choice({core("slim")}, {card("9.0", "13.0")}), "slim-1.9 on gpu:9.0");
  EXPECT_EQ(choice(all, {card("3.0", "11.4", GpuApi{})}), "slim-1.9 on gpu:3.0");
  EXPECT_EQ(choice(all, {}, 4), "slim-1.9 on cpu");
}

TEST(CoreChoice, HipNeedsTheCoresVersionOfRocm) {
  const CoreRecord hip{.key = "slim",
                       .manifest =
                           R"({"format":1,"type":80,"version":"","variant":"","openmm":"","min_glibc":"",)"
                           R"("platforms":["HIP","OpenCL"],"hip":{"major":6}})"};
  const auto amd = [](const std::string& rocm, std::optional<GpuApi> opencl = {}) {
    return GpuOffer{.id = "amd", .hip = GpuApi{.driver = rocm}, .opencl = std::move(opencl)};
  };

  EXPECT_EQ(choice({hip}, {amd("6.4")}), "slim on amd");
  EXPECT_EQ(choice({hip}, {amd("7.0", GpuApi{})}), "slim on amd");
  for (const std::string rocm : {"5.7", "7.0"}) {
    EXPECT_THAT(choice({hip}, {amd(rocm)}),
                HasSubstr("needs ROCm 6, and the machine has " + rocm + ". Install ROCm 6"));
  }
}

TEST(CoreChoice, TakesTheNewestVersionThatFits) {
  const std::vector all{core("cuda12"), core("slim", "1.10")};

  EXPECT_EQ(choice(all, {card("9.0", "13.0")}), "slim-1.10 on gpu:9.0");
  EXPECT_EQ(choice(all, {card("6.1", "13.0")}), "cuda12-1.9 on gpu:6.1");
  EXPECT_EQ(choice({{.key = "later", .version = "0"}, {.key = "earlier", .version = "0"}}, {}, 1),
            "later on cpu");
}

TEST(CoreChoice, JudgesEachGpuAndSaysWhyNoneFits) {
  const std::vector all{core("cuda13")};

  EXPECT_EQ(choice(all, {card("3.0", "13.0"), card("99.0", "13.0"), card("9.0", "13.0")}),
            "cuda13-1.9 on gpu:9.0");
  EXPECT_EQ(choice(all, {card("3.0", "13.0")}, 2), "cuda13-1.9 on cpu");
  EXPECT_THAT(choice(all, {card("3.0", "13.0")}), HasSubstr("the card is too old"));
  EXPECT_THAT(choice(all, {card("99.0", "13.0")}), HasSubstr("the card is too new"));
  EXPECT_THAT(choice(all, {card("9.0", "12.4")}), HasSubstr("Upgrade to NVIDIA driver 580"));
  EXPECT_THAT(choice(all, {{.id = "gpu"}}), HasSubstr("offers none of the core's platforms"));
  EXPECT_THAT(choice(all, {}), HasSubstr("no GPU and no CPU"));
}

TEST(Url, IsASchemeAHostAndAPort) {
  EXPECT_EQ(parse_url("https://lab.invalid:443/").origin(), "https://lab.invalid");
  EXPECT_EQ(parse_url("http://[::1]:81").host, "::1");
  EXPECT_TRUE(parse_url("http://127.0.0.2").is_loopback());
  EXPECT_FALSE(parse_url("http://127.lab.invalid").is_loopback());
  for (const char* bad : {"lab.invalid", "ftp://a", "http://", "http://a/b", "http://a:0", "http://a:65536",
                          "http://u@a", "http://[::1", "http://::1", "http://a b"}) {
    EXPECT_ERROR(parse_url(bad), "is not a");
  }
}

TEST(PayloadStore, SweepsOnlyScratchThatNobodyHolds) {
  const TemporaryDirectory folder;
  const PayloadStore store(folder.path());
  const Scratch held = store.scratch();
  make_directories(store.locate("scratch/abandoned"));

  store.sweep_scratch();

  EXPECT_TRUE(fs::exists(held / "."));
  EXPECT_FALSE(fs::exists(store.locate("scratch/abandoned")));
}

TEST(Database, AFailedTransactionLeavesNothingAndTimedOutUnitsGoFirst) {
  const TemporaryDirectory folder;
  Database::create(folder.path() / "db", {});
  Database database(folder.path() / "db");
  const auto add = [&] {
    database.catalog.add_project({.id = 1, .clones = 2});
    database.runs.add({.project = 1, .clones = 2});
    database.runs.queue(1, {});
  };
  EXPECT_ERROR(database.transaction([&] {
    add();
    throw Error("midway");
  }),
               "midway");
  EXPECT_THAT(database.catalog.current()->projects, testing::IsEmpty());

  database.transaction(add);
  const WallTime now = wall_now();
  const auto take = [&](WallTime time) {
    return database.units.take(1, {.issued = time}, time + 1h).value().clone;
  };

  EXPECT_EQ(take(now), 0);
  EXPECT_EQ(database.units.count(1, now).running, 1);
  EXPECT_EQ(database.units.count(1, now + 2h).waiting, 2);
  EXPECT_EQ(take(now + 2h), 0);
  EXPECT_EQ(take(now + 2h), 1);
  EXPECT_FALSE(database.units.take(1, {.issued = now + 2h}, now + 3h));
}

net::Answer echo(const net::ServerRequest& request) {
  if (request.path == "/throw") {
    throw Error("on purpose");
  }
  const auto text = std::make_shared<std::string>(request.query + ":");
  return net::BodyReceiver{[text](std::string_view bytes) {
                             *text += bytes;
                             return std::nullopt;
                           },
                           [text] { return net::ServerReply(200, "text/plain", *text); }};
}

OsHandle send_to(const net::HttpServer& server, std::string_view bytes) {
  OsHandle connection(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, htons(server.port()), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return connection;
}

std::string read_to_end(const OsHandle& connection) {
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = recv(connection.get(), block.data(), block.size(), 0)) > 0;) {
    text.append(block.data(), count);
  }
  return text;
}

TEST(HttpServer, AnswersPipelinedChunkedAndWaitingRequests) {
  const net::HttpServer server({}, echo);

  const std::string replies = read_to_end(
      send_to(server,
              "PUT /?a HTTP/1.1\r\nContent-Length: 3\r\nExpect: 100-continue\r\n\r\none"
              "POST /?b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nt\r\n2\r\nwo\r\n0\r\n\r\n"
              "HEAD /?c HTTP/1.1\r\nConnection: close\r\n\r\n"));

  EXPECT_THAT(replies,
              AllOf(StartsWith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK"), HasSubstr("a:oneHTTP"),
                    HasSubstr("b:twoHTTP"), HasSubstr("Content-Length: 2"), EndsWith(" GMT\r\n\r\n")));
}

TEST(HttpServer, RefusesBadRequestsAndCarriesOn) {
  const net::HttpServer server({}, echo);
  const auto reply_to = [&](const std::string& request) { return read_to_end(send_to(server, request)); };

  EXPECT_THAT(reply_to("\x01 nonsense\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(reply_to("GET / HTTP/1.1\r\nX: " + std::string(100'000, 'x')), StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(reply_to("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + std::string(200'000, 'x')),
              StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(reply_to("GET /throw HTTP/1.0\r\n\r\n"), StartsWith("HTTP/1.1 500"));
  EXPECT_THAT(reply_to("GET / HTTP/1.0\r\n\r\n"), StartsWith("HTTP/1.1 200"));
}

TEST(HttpServer, DropsSilentPeersSoThatOthersGetTheirTurn) {
  const net::HttpServer server({.max_connections = 1, .header_timeout = 300ms, .stall_timeout = 50ms}, echo);
  const OsHandle silent = send_to(server, "GET /");
  const OsHandle stalled = send_to(server, "PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\nx");

  EXPECT_THAT(read_to_end(send_to(server, "GET / HTTP/1.0\r\n\r\n")), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(read_to_end(silent), "");
  EXPECT_EQ(read_to_end(stalled), "");
}

TEST(HttpServer, ClosesASlowConnectionToMakeRoom) {
  const auto counts = std::make_shared<net::ConnectionCounts>();
  const net::HttpServer server({.max_connections = 1, .slow_after = 50ms, .stall_timeout = 1h}, echo, counts);
  const OsHandle slow = send_to(server, "PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\nx");

  EXPECT_THAT(read_to_end(send_to(server, "GET / HTTP/1.0\r\n\r\n")), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(read_to_end(slow), "");
  EXPECT_EQ(counts->dropped, 1);
}

TEST(HttpServer, CountsAnIpv6NetworkAsOneSender) {
  EXPECT_EQ(net::network_of("2001:db8:0:1::5"), "2001:0db8:0000:0001::/64");
  EXPECT_EQ(net::network_of("::ffff:192.0.2.7"), "192.0.2.7");
  EXPECT_EQ(net::network_of("192.0.2.7"), "192.0.2.7");
}

TEST(HttpServer, StopsWithConnectionsOpen) {
  std::optional<net::HttpServer> server(std::in_place, net::ServerOptions{.stall_timeout = 1h}, echo);
  const OsHandle waiting =
      send_to(*server, "PUT / HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n");
  char first = 0;
  ASSERT_EQ(recv(waiting.get(), &first, 1, 0), 1);

  server.reset();

  EXPECT_EQ(first + read_to_end(waiting), "HTTP/1.1 100 Continue\r\n\r\n");
}

}  // namespace
}  // namespace pleat::server
