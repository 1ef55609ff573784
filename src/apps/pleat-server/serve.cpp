#include "serve.h"

#include <cstdio>


#include "pleat/base/log.h"
#include "pleat/server/api/service.h"
#include "pleat/server/dispatch/dispatch.h"

#include "command_line.h"
#include "pleat/system/io/this_process.h"
#include "pleat/system/io/event_loop.h"

namespace pleat::server {
namespace {

constexpr Duration kRound = std::chrono::minutes(5);
constexpr int kRoundsPerHousekeeping = 12;

Endpoint default_endpoint(const Url& url) {
  const std::string& host = url.endpoint.host;
  const bool numeric = host.find_first_not_of("0123456789.:") == std::string::npos;
  return {!url.is_loopback() ? "" : numeric ? host : "127.0.0.1", url.endpoint.port};
}

void keep_certificates(Site& site) {
  if (!site.keyring.renewal_is_due(wall_now())) {
    return;
  }
  // Other processes on this folder have the same thought at the same time.
  const io::FileLock lock = site.store.lock("renewal");
  if (site.keyring.renewal_is_due(wall_now()) && !site.keyring.renew_alike(wall_now())) {
    log::warning(
        "The certificates end on {}. Run pleat-server renew where the root's key is, and copy "
        "keys/servers.pem here",
        format_iso(site.keyring.server_keys()->not_after));
  } else {
    log::info("Renewed the certificates until {}", format_iso(site.keyring.server_keys()->not_after));
  }
}

void keep_house(Site& site, int round) {
  try {
    drop_abandoned_claims(site, wall_now());
  } catch (const std::exception& error) {
    log::error("Cannot look for units that were never sent: {}", error.what());
  }
  try {
    undo_clock_lead(site, wall_now());
  } catch (const std::exception& error) {
    log::error("Cannot look for times that lie in the future: {}", error.what());
  }
  if (round % kRoundsPerHousekeeping != 0) {
    return;
  }
  try {
    keep_certificates(site);
  } catch (const std::exception& error) {
    log::error("Cannot renew the certificates: {}", error.what());
  }
  try {
    sweep(site, wall_now());
  } catch (const std::exception& error) {
    log::error("Cannot remove old files: {}", error.what());
  }
}

ServiceOptions service_options(Arguments& arguments) {
  const ServiceOptions usual;
  return {{arguments.integer_option("--units-per-host", 0, kMostInt).value_or(usual.dispatch.units_per_host)},
          static_cast<int>(
              arguments.integer_option("--rate-limit", 0, kMostInt).value_or(usual.requests_per_second)),
          arguments.flag("--trust-proxy"),
          !arguments.flag("--no-status-page")};
}

}  // namespace

void serve(Arguments& arguments) {
  std::optional<Endpoint> listen;
  if (const std::optional<std::string> text = arguments.option("--listen")) {
    try {
      listen = parse_endpoint(*text);
    } catch (const Error& error) {
      throw UsageError("--listen: {}", error.what());
    }
  }
  net::ServerOptions options{.tls_certificate = arguments.option("--tls-cert").value_or(""),
                             .tls_key = arguments.option("--tls-key").value_or("")};
  options.max_connections =
      arguments.integer_option("--max-connections", 1, 100'000).value_or(options.max_connections);
  const ServiceOptions policy = service_options(arguments);
  const Place place(arguments);
  arguments.finish();
  const bool tls = !options.tls_certificate.empty();
  if (tls == options.tls_key.empty()) {
    throw UsageError("--tls-cert and --tls-key go together");
  }

  Site site(place.folder, place.backends);
  site.store.prepare();
  site.keyring.server_keys();
  const Url url = parse_url(site.addresses().url);
  if (!listen && tls != url.tls) {
    throw UsageError("the server's URL is {}. {}", url.text(),
                     tls ? "For TLS, change it to https with pleat-server configure"
                         : "Give --tls-cert and --tls-key, or --listen if a proxy in front provides TLS");
  }
  const Endpoint endpoint = listen.value_or(default_endpoint(url));
  options.address = endpoint.host;
  options.port = endpoint.port;

  io::EventLoop loop;
  loop.on(io::Notice::kStopRequested, [&] { loop.stop(); });
  io::survive_failed_writes();
  // A connection that is busy with an upload holds half a dozen files.
  io::raise_open_file_limit();

  Service service(site, policy);
  const net::HttpServer http(options, [&](net::ServerRequest& request) { return service.answer(request); });
  fmt::print("Listening on {}\n",
             Url{tls, {endpoint.host.empty() ? url.endpoint.host : endpoint.host, http.port()}}.text());
  std::fflush(stdout);
  int round = 0;
  io::Timer timer(loop, [&] {
    keep_house(site, round++);
    timer.set(mono_now() + kRound);
  });
  timer.set(mono_now());
  loop.run();
  log::info("Stopping");
}

}  // namespace pleat::server
