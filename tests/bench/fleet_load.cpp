// Simulated clients for bench/fleet.py. Each has a thread and a key, and does what pleatd does for a unit but
// fold it: five requests, each on a new connection, with every signature made and checked by the daemon's own
// code. Before and after, the same signatures are made and checked with nothing else around them. Their CPU
// time is sampled during the run, since a shared machine's speed drifts.
#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <ctime>
#include <latch>
#include <thread>

#include <netinet/in.h>
#include <sys/socket.h>

#include "pleat/base/command_line.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/unitfile/result.h"

namespace pleat {
namespace {

using crypto::PrivateKey;
using crypto::PublicKey;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double cpu_seconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

struct Setting {
  /// A client's requests go to each in turn, as behind a load balancer.
  std::vector<std::uint16_t> ports;
  crypto::TrustRoot root;
  /// For each generation, a finished result but for its coordinates.
  std::vector<unitfile::OpenedResult> results;
};

class Client {
 public:
  Client(const Setting& setting, PrivateKey key, std::size_t number)
      : setting_(setting), key_(std::move(key)), number_(number) {}

  void cycle() {
    using namespace protocol;
    Exchange exchange =
        sign_request({.time = wall_now(),
                      .number = static_cast<std::uint64_t>(Clock::now().time_since_epoch().count()),
                      .user = fmt::format("donor{}", number_),
                      .team = static_cast<std::int64_t>(number_ % 10),
                      .gpus = {{"gpu:01:00:00", "nvidia", 0x10de, 0x2684, GpuApi{0, 0, "8.9", "13.0"}}}},
                     key_);
    const crypto::TrustRoot& root = setting_.root;
    exchange = accept_assignment(exchange, call("POST", kAssignPath, exchange.message()), root, wall_now());
    exchange = accept_work(exchange, call("POST", kAssignPath, exchange.message()), root, wall_now());
    const Work work = exchange.work().value();
    if (crypto::sha256(call("GET", unit_data_path(exchange.unit_id()), "")) != work.sha256) {
      throw Error("a unit has the wrong hash");
    }
    const std::string result = result_of(exchange.assignment()->project, work);
    exchange = sign_results(exchange, {ResultStatus::kOk, crypto::sha256(result)}, key_);
    const auto upload = [&](const char* method, const std::string& path, const std::string& body) {
      return read_upload_reply(exchange, call(method, path, body), root, wall_now());
    };
    const auto offset = upload("POST", kResultsPath, upload_offer(exchange, result.size()));
    const auto answer =
        upload("PUT", unit_result_path(exchange.unit_id(), std::get<UploadOffset>(offset).bytes), result);
    if (std::get<Receipt>(answer).verdict != Verdict::kAccepted) {
      throw Error("a result was not accepted: {}", std::get<Receipt>(answer).reason);
    }
  }

  const PrivateKey& key() const { return key_; }

  std::vector<double> latencies;

 private:
  std::string result_of(std::int64_t project, const protocol::Work& work) const {
    unitfile::OpenedResult result = setting_.results.at(work.gen);
    result.summary.coordinates = {static_cast<std::uint32_t>(project), static_cast<std::uint32_t>(work.run),
                                  static_cast<std::uint32_t>(work.clone),
                                  static_cast<std::uint32_t>(work.gen)};
    std::string bytes;
    FunctionSink sink([&](std::string_view piece) { bytes += piece; });
    unitfile::write_result(sink, result);
    return bytes;
  }

  /// Its own address, through a proxy's header, so that the flood limit works as it would for real clients.
  std::string call(const char* method, const std::string& path, const std::string& body) {
    const Clock::time_point start = Clock::now();
    const std::string request = fmt::format(
        "{} {} HTTP/1.1\r\nHost: localhost\r\nPleat-Extensions: 1\r\nPleat-Receipt: 1\r\n"
        "X-Forwarded-For: client{}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
        method, path, number_, body.size(), body);
    const OsHandle connection(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in address{
        AF_INET, htons(setting_.ports[turn_++ % setting_.ports.size()]), {htonl(INADDR_LOOPBACK)}};
    if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) {
      throw_errno("cannot reach the server");
    }
    std::string reply;
    std::array<char, 32 << 10> block;
    for (ssize_t count = 0; (count = recv(connection.get(), block.data(), block.size(), MSG_WAITALL)) > 0;) {
      reply.append(block.data(), count);
    }
    latencies.push_back(seconds_since(start));
    if (!reply.starts_with("HTTP/1.1 200")) {
      throw Error("{} {} was answered: {}", method, path, printable(reply));
    }
    return reply.substr(reply.find("\r\n\r\n") + 4);
  }

  const Setting& setting_;
  PrivateKey key_;
  std::size_t number_;
  std::size_t turn_ = number_;
};

/// Cycles' worth of signatures, and the time that they took.
struct SignatureRate {
  double cycles = 0;
  double wall_s = 0;
};

struct SignatureCost {
  double cycles = 0;
  double server_cpu_s = 0;
  double client_cpu_s = 0;
};

void sign(const PrivateKey& key, int times) {
  for (int i = 0; i < times; ++i) {
    key.sign(crypto::sha256(""));
  }
}

void check(const PublicKey& key, const std::string& signature, int times) {
  for (int i = 0; i < times; ++i) {
    key.verifies(crypto::sha256(""), signature);
  }
}

/// In a cycle the server signs the assignment, the unit's file, the wu and the receipt, and checks four
/// signatures of the client's and three of its own. The client signs the request and the results, and checks
/// three.
class Signatures {
 public:
  Signatures(PrivateKey server, PrivateKey client) : server_(std::move(server)), client_(std::move(client)) {}

  /// On every core.
  void measure_rate(double seconds, SignatureRate& total) const {
    const Clock::time_point start = Clock::now();
    std::atomic<int> cycles = 0;
    std::vector<std::jthread> threads(std::thread::hardware_concurrency());
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (SignatureCost ignored; seconds_since(start) < seconds; ++cycles) {
          make(ignored);
        }
      });
    }
    threads.clear();
    total.cycles += cycles;
    total.wall_s += seconds_since(start);
  }

  /// Once a second, beside the run.
  void sample_cost(const std::stop_token& stop, SignatureCost& total) const {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any pause;
    do {
      make(total);
      pause.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
    } while (!stop.stop_requested());
  }

 private:
  void make(SignatureCost& total) const {
    const double before = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    check(client_.public_key(), by_client_, 4);
    check(server_.public_key(), by_server_, 3);
    sign(server_, 4);
    const double between = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    check(server_.public_key(), by_server_, 3);
    sign(client_, 2);
    total.cycles += 1;
    total.server_cpu_s += between - before;
    total.client_cpu_s += cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - between;
  }

  PrivateKey server_;
  PrivateKey client_;
  std::string by_server_ = server_.sign(crypto::sha256(""));
  std::string by_client_ = client_.sign(crypto::sha256(""));
};

/// Each client keeps its thread, since OpenSSL prepares a key for each thread that uses it.
class Crowd {
 public:
  /// Every client makes one cycle, which is not counted, before this returns.
  Crowd(std::vector<Client>& clients, std::int64_t cycles) : ready_(std::ssize(clients)) {
    threads_.reserve(clients.size());
    for (Client& client : clients) {
      threads_.emplace_back([this, &client, cycles] {
        fold(client, 1);
        client.latencies.clear();
        ready_.count_down();
        go_.wait();
        fold(client, cycles);
      });
    }
    ready_.wait();
  }

  void run() {
    go_.count_down();
    threads_.clear();
    if (failed_) {
      throw Error("a client failed");
    }
  }

 private:
  void fold(Client& client, std::int64_t cycles) {
    try {
      for (std::int64_t i = 0; i < cycles && !failed_; ++i) {
        client.cycle();
      }
    } catch (const std::exception& error) {
      if (!failed_.exchange(true)) {
        fmt::print(stderr, "{}\n", error.what());
      }
    }
  }

  std::latch ready_;
  std::latch go_{1};
  std::atomic<bool> failed_ = false;
  std::vector<std::jthread> threads_;
};

/// Lets fleet.py read the other processes' CPU times.
void pause_at(const char* moment) {
  fmt::print("{}\n", moment);
  std::fflush(stdout);
  std::getchar();
}

std::vector<unitfile::OpenedResult> read_results(const fs::path& folder) {
  std::vector<unitfile::OpenedResult> results;
  for (int gen = 0; fs::exists(folder / std::to_string(gen)); ++gen) {
    results.push_back(
        unitfile::open_result(Content(read_file(folder / std::to_string(gen), limits::kPayloadBytes))));
  }
  return results;
}

int run(CommandLine line) {
  std::vector<std::uint16_t> ports;
  std::int64_t cycles = 0;
  double baseline_s = 0;
  fs::path site;
  fs::path results;
  line.option("--ports", [&](const std::string& list) {
    for (const std::string& port : split(list)) {
      ports.push_back(parse_number<std::uint16_t>(port).value());
    }
  });
  line.number("--cycles", cycles, 1, 1000, Need::kRequired);
  line.option(
      "--baseline", [&](const std::string& text) { baseline_s = parse_number<double>(text).value(); },
      Need::kRequired);
  line.text("--site", site, Need::kRequired);
  line.text("--results", results, Need::kRequired);
  const std::vector<std::string> keys = line.parse_with_more_words();
  const Setting setting{
      ports, crypto::TrustRoot(crypto::Certificate::from_pem(read_file(site / "root.pem"), "the root")),
      read_results(results)};
  std::vector<Client> clients;
  clients.reserve(keys.size());
  for (const std::string& key : keys) {
    clients.emplace_back(setting, PrivateKey::from_pem(read_file(key), key), clients.size());
  }
  const Signatures signatures(PrivateKey::from_pem(read_file(site / "keys/servers.pem"), "the server's key"),
                              clients.at(0).key());

  Crowd crowd(clients, cycles);
  SignatureRate alone;
  signatures.measure_rate(baseline_s, alone);
  pause_at("start");
  const Clock::time_point start = Clock::now();
  const double cpu_before = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
  SignatureCost cost;
  {
    const std::jthread sampler([&](const std::stop_token& stop) { signatures.sample_cost(stop, cost); });
    crowd.run();
  }
  // The samples are no part of the work.
  const double sampling_s = cost.server_cpu_s + cost.client_cpu_s;
  const double wall_s = seconds_since(start) - sampling_s / std::thread::hardware_concurrency();
  const double cpu_s = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before - sampling_s;
  pause_at("end");
  signatures.measure_rate(baseline_s, alone);

  std::vector<double> latencies;
  for (const Client& client : clients) {
    latencies.insert(latencies.end(), client.latencies.begin(), client.latencies.end());
  }
  std::ranges::sort(latencies);
  fmt::print(
      R"({{"cycles":{},"wall_s":{},"clients_cpu_s":{},"p99_s":{},"signed_cycles":{},"signed_wall_s":{},)"
      R"("sampled_cycles":{},"signed_server_cpu_s":{},"signed_client_cpu_s":{}}})"
      "\n",
      cycles * std::ssize(clients), wall_s, cpu_s, latencies.at(latencies.size() * 99 / 100), alone.cycles,
      alone.wall_s, cost.cycles, cost.server_cpu_s, cost.client_cpu_s);
  return 0;
}

}  // namespace
}  // namespace pleat

int main(int argc, char** argv) {
  return pleat::run_program("fleet_load", [&] {
    return pleat::run(pleat::CommandLine({argv + 1, argv + argc}));
  });
}
