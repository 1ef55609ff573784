#include "serve.h"

#include <cstdio>

#include "pleat/base/log.h"
#include "pleat/contracts/protocol/lab_news.h"
#include "pleat/server/api/address.h"
#include "pleat/server/api/service.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/this_process.h"

#include "commands.h"
#include "local_gpus.h"

namespace pleat::server {
namespace {

constexpr Duration kRound = std::chrono::minutes(5);

/// Empty for every address.
std::string host_to_listen_on(const net::Url& url) {
  return !url.is_loopback() ? "" : to_lower(url.host) == "localhost" ? "127.0.0.1" : url.host;
}

}  // namespace

void serve(CommandLine& line) {
  std::optional<net::Url> listen;
  net::ServerOptions options;
  ServiceOptions policy{.find_gpus = local_gpus};
  line.option("--listen", [&](const std::string& text) { listen = parse_endpoint(text); });
  line.text("--tls-cert", options.tls_certificate);
  line.text("--tls-key", options.tls_key);
  line.number("--max-connections", options.max_connections, 1, 100'000);
  line.number("--units-per-host", policy.units_per_host, 0, kMostInt);
  line.number("--rate-limit", policy.requests_per_second, 0, kMostInt);
  line.option("--title", [&](const std::string& text) {
    if (printable(text, 100) != text) {
      throw Error("--title takes one line of up to 100 bytes of UTF-8");
    }
    policy.lab_title = text;
  });
  line.option("--announce-client", [&](const std::string& text) {
    if (!protocol::is_version(text)) {
      throw Error("--announce-client takes a version such as 0.3.1, not '{}'", printable(text, 40));
    }
    policy.client_version = text;
  });
  line.flag("--trust-proxy", policy.trust_proxy);
  line.flag("--no-status-page", [&] { policy.status_page = false; });
  Place place(line);
  line.parse();
  const bool tls = !options.tls_certificate.empty();
  if (tls == options.tls_key.empty()) {
    throw UsageError("--tls-cert and --tls-key go together");
  }

  Site site = place.open();
  site.store.prepare();
  site.keyring.server_keys();
  const net::Url url = parse_url(site.addresses().url);
  if (!listen && tls != (url.scheme == "https")) {
    throw UsageError("the server's URL is {}. {}", url.origin(),
                     tls ? "For TLS, change it to https with pleat-server configure"
                         : "Give --tls-cert and --tls-key, or --listen if a proxy in front provides TLS");
  }
  options.address = listen ? listen->host : host_to_listen_on(url);
  options.port = listen.value_or(url).port();

  io::EventLoop loop;
  loop.on(io::Notice::kStopRequested, [&] { loop.stop(); });
  io::survive_failed_writes();
  // A connection that is busy with an upload holds half a dozen files.
  io::raise_open_file_limit();

  Service service(site, policy);
  const net::HttpServer http(options, [&](net::ServerRequest& request) { return service.answer(request); });
  fmt::print("Listening on {}\n", net::Url{tls ? "https" : "http",
                                           options.address.empty() ? url.host : options.address, http.port()}
                                      .origin());
  std::fflush(stdout);
  int round = 0;
  io::Timer timer(loop, [&] {
    service.keep_house(round++);
    timer.set(mono_now() + kRound);
  });
  service.keep_house(round++);
  timer.set(mono_now() + kRound);
  loop.run();
  log::info("Stopping");
}

}  // namespace pleat::server
