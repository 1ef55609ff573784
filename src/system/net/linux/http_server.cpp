// One thread waits for every connection at once, and lends each to the pool whenever it can go on. When room
// is short, the slowest connections of the address that has the most make way.
#include "pleat/system/net/http_server.h"

#include <algorithm>
#include <map>
#include <set>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "pleat/base/encoding.h"
#include "pleat/base/log.h"
#include "pleat/base/log_context.h"
#include "pleat/system/io/tcp.h"
#include "pleat/system/io/this_process.h"
#include "pleat/system/net/listening.h"

#include "acceptor.h"
#include "conversation.h"
#include "thread_pool.h"

namespace pleat::net {
namespace {

/// Handlers spend much of their time waiting for a database, a bucket or a disk.
constexpr int kLeastThreads = 32;
constexpr int kThreadsPerCpu = 4;
constexpr double kSlowBytesPerSecond = 10'000;
/// Finding the slowest takes a look at all, so one in this many is closed each time.
constexpr std::size_t kDroppedShare = 50;
constexpr Duration kAcceptPause{100};
constexpr std::chrono::seconds kSurveyPeriod{10};
constexpr std::size_t kSlowWorthLogging = 100;

struct Setup {
  explicit Setup(const ServerOptions& given)
      : options(std::make_shared<const ServerOptions>(given)),
        tls(given.tls_certificate.empty() ? nullptr : load_tls(given.tls_certificate, given.tls_key)) {}

  std::shared_ptr<const ServerOptions> options;
  TlsContext tls;
};

struct Connection {
  Connection(asio::io_context& context, OsHandle socket, const std::string& peer, const Setup& setup,
             const HttpServer::Handler& handler)
      : conversation({std::move(socket), setup.tls}, peer, setup.options, handler),
        network(network_of(peer)),
        watcher(context),
        timer(context) {}

  double bytes_per_second(MonoTime now) const {
    return static_cast<double>(conversation.bytes_moved()) /
           std::chrono::duration<double>(now - opened).count();
  }

  /// The pool's, unless `waiting`.
  Conversation conversation;
  std::string network;
  MonoTime opened = mono_now();
  /// It borrows the socket only to wait for it, so that bytes that nobody waits for wake nobody.
  asio::posix::stream_descriptor watcher;
  asio::steady_timer timer;
  bool waiting = false;
  /// Tells the present wait from those that were cancelled.
  std::uint64_t waits = 0;
};

using Link = std::shared_ptr<Connection>;

}  // namespace

std::string network_of(const std::string& address) {
  const std::string bytes = io::parse_ip_address(address);
  if (bytes.size() == 4) {
    return address.substr(address.rfind(':') + 1);
  }
  const auto group = [&](std::size_t index) { return to_hex(bytes.substr(2 * index, 2)); };
  return bytes.empty() ? address : fmt::format("{}:{}:{}:{}::/64", group(0), group(1), group(2), group(3));
}

void check_tls_files(const ServerOptions& options) {
  load_tls(options.tls_certificate, options.tls_key);
}

/// But for its public members, this runs on Asio's thread.
class HttpServer::Listener {
 public:
  Listener(const ServerOptions& options, Handler handler, std::shared_ptr<ConnectionCounts> counts)
      : setup_(options),
        handler_(std::move(handler)),
        counts_(std::move(counts)),
        acceptor_(open_acceptor(context_, options.address, options.port)),
        port_(acceptor_.local_endpoint().port()) {
    accept();
    survey();
    thread_ = std::thread([this] { context_.run(); });
  }

  ~Listener() {
    asio::post(context_, [this] {
      acceptor_.close();
      pause_.cancel();
      survey_timer_.cancel();
      for (const auto& [network, connections] : std::map(by_network_)) {
        for (const Link& connection : connections) {
          if (connection->waiting) {
            cut(connection);
          }
        }
      }
    });
    thread_.join();
  }

  int port() const { return port_; }
  void reconfigure(const ServerOptions& options) {
    asio::post(context_, [this, setup = Setup(options)] { setup_ = setup; });
  }

 private:
  void after(asio::steady_timer& timer, Duration delay, const std::function<void()>& task) {
    timer.expires_after(delay);
    timer.async_wait([this, task](ErrorCode /*cancelled*/) {
      if (acceptor_.is_open()) {
        task();
      }
    });
  }

  void accept() {
    acceptor_.async_accept([this](ErrorCode code, Tcp::socket socket) {
      if (!acceptor_.is_open()) {
        return;
      }
      if (code) {
        // Out of descriptors: let some connections end.
        after(pause_, kAcceptPause, [this] { accept(); });
        return;
      }
      newcomer_ = OsHandle(socket.release());
      admit();
    });
  }

  void admit() {
    const std::string peer = peer_of(newcomer_);
    if (peer.empty() || !has_room_at(peer)) {
      newcomer_ = {};
    } else if (has_room()) {
      const auto connection =
          std::make_shared<Connection>(context_, std::move(newcomer_), peer, setup_, handler_);
      by_network_[connection->network].insert(connection);
      ++counts_->open;
      wait(connection, {Wait::For::kInput, mono_now() + setup_.options->header_timeout});
    } else {
      after(pause_, kAcceptPause, [this] { admit(); });
      return;
    }
    accept();
  }

  /// The slowest first.
  std::vector<Link> slow_among(const std::set<Link>& connections) const {
    const MonoTime now = mono_now();
    std::multimap<double, Link> by_rate;
    for (const Link& connection : connections) {
      if (connection->waiting && now - connection->opened > setup_.options->slow_after &&
          connection->bytes_per_second(now) < kSlowBytesPerSecond) {
        by_rate.emplace(connection->bytes_per_second(now), connection);
      }
    }
    std::vector<Link> slow;
    slow.reserve(by_rate.size());
    for (const auto& [rate, connection] : by_rate) {
      slow.push_back(connection);
    }
    return slow;
  }

  /// Those of the address that has the most come first.
  std::vector<Link> all_slow() const {
    std::multimap<std::size_t, std::vector<Link>, std::greater<>> by_count;
    for (const auto& [network, connections] : by_network_) {
      std::vector<Link> slow = slow_among(connections);
      by_count.emplace(slow.size(), std::move(slow));
    }
    std::vector<Link> all;
    for (const auto& [count, slow] : by_count) {
      all.insert(all.end(), slow.begin(), slow.end());
    }
    return all;
  }

  bool drop_first(std::vector<Link> slow, std::size_t limit) {
    slow.resize(std::min(slow.size(), 1 + limit / kDroppedShare));
    for (const Link& connection : slow) {
      ++counts_->dropped;
      cut(connection);
    }
    return !slow.empty();
  }

  bool has_room_at(const std::string& peer) {
    const std::size_t limit = setup_.options->connections_per_address;
    const std::string network = network_of(peer);
    const auto own = by_network_.find(network);
    // A proxy on this machine speaks for everyone.
    if (limit == 0 || peer == "127.0.0.1" || peer == "::1" || own == by_network_.end() ||
        own->second.size() < limit) {
      return true;
    }
    if (warnings_.admits(network)) {
      log::warning("{} has the {} connections that one address may have, so its slowest or newest are closed",
                   network, limit);
    }
    const bool made_room = drop_first(slow_among(own->second), limit);
    counts_->dropped += made_room ? 0 : 1;
    return made_room;
  }

  bool has_room() {
    const std::size_t limit = setup_.options->max_connections;
    if (std::cmp_less(counts_->open.load(), limit)) {
      return true;
    }
    if (warnings_.admits("full")) {
      log::warning("All {} connections are in use, so slow ones are closed and new ones may wait", limit);
    }
    return drop_first(all_slow(), limit);
  }

  void survey() {
    if (const std::vector<Link> slow = all_slow();
        slow.size() >= kSlowWorthLogging && warnings_.admits("slow")) {
      log::warning("{} connections are slow or idle, most of all from {}", slow.size(),
                   slow.front()->network);
    }
    after(survey_timer_, kSurveyPeriod, [this] { survey(); });
  }

  void wait(const Link& connection, Wait wait) {
    if (wait.what == Wait::For::kNothingMore) {
      forget(connection);
      return;
    }
    if (!acceptor_.is_open()) {
      cut(connection);
      return;
    }
    connection->waiting = true;
    const auto wake = [this, connection, waits = connection->waits](ErrorCode /*cancelled*/) {
      if (connection->waits == waits) {
        lend(connection, [](Conversation& conversation) { return conversation.advance(); });
      }
    };
    connection->timer.expires_at(wait.until);
    connection->timer.async_wait(wake);
    if (ErrorCode code; wait.what != Wait::For::kTime &&
                        !connection->watcher.assign(connection->conversation.socket().get(), code)) {
      using Descriptor = asio::posix::stream_descriptor;
      connection->watcher.async_wait(
          wait.what == Wait::For::kInput ? Descriptor::wait_read : Descriptor::wait_write, wake);
    }
  }

  void lend(const Link& connection, Wait (*work)(Conversation&)) {
    connection->waiting = false;
    ++connection->waits;
    connection->timer.cancel();
    if (connection->watcher.is_open()) {
      connection->watcher.release();
    }
    // The connection comes back by move, so that it never ends on the pool's thread.
    pool_.post([this, lent = connection, work, running = asio::make_work_guard(context_)]() mutable {
      const Wait next = work(lent->conversation);
      asio::post(context_, [this, back = std::move(lent), next] { wait(back, next); });
    });
  }

  void cut(const Link& connection) {
    forget(connection);
    lend(connection, [](Conversation& conversation) {
      conversation.abandon();
      return Wait{};
    });
  }

  void forget(const Link& connection) {
    if (const auto own = by_network_.find(connection->network); own != by_network_.end()) {
      counts_->open -= static_cast<std::int64_t>(own->second.erase(connection));
      if (own->second.empty()) {
        by_network_.erase(own);
      }
    }
  }

  Setup setup_;
  Handler handler_;
  std::shared_ptr<ConnectionCounts> counts_;
  asio::io_context context_{1};
  Tcp::acceptor acceptor_;
  int port_;
  asio::steady_timer pause_{context_};
  asio::steady_timer survey_timer_{context_};
  /// Accepted, and waiting for room.
  OsHandle newcomer_;
  std::map<std::string, std::set<Link>> by_network_;
  log::Throttle warnings_{std::chrono::minutes(5), 20};
  ThreadPool pool_{static_cast<std::size_t>(std::max(kLeastThreads, kThreadsPerCpu* io::allowed_cpus()))};
  std::thread thread_;
};

HttpServer::HttpServer(const ServerOptions& options, Handler handler,
                       std::shared_ptr<ConnectionCounts> counts)
    : listener_(std::make_unique<Listener>(options, std::move(handler), std::move(counts))) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const {
  return listener_->port();
}

void HttpServer::reconfigure(const ServerOptions& options) {
  listener_->reconfigure(options);
}

}  // namespace pleat::net
