#include "serve.h"

#include <cstdio>

#include "pleat/base/log.h"
#include "pleat/base/log_context.h"
#include "pleat/host/machine/service_manager.h"
#include "pleat/server/api/address.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/this_process.h"

#include "commands.h"
#include "local_gpus.h"
#include "serve_settings.h"

namespace pleat::server {
namespace {

constexpr Duration kRound = std::chrono::minutes(5);
constexpr Duration kTlsCheckPeriod = std::chrono::seconds(2);
/// For the database, the bucket and the requests that are being worked on. A connection may have a file too.
constexpr std::uint64_t kSpareFiles = 512;

/// Empty for every address.
std::string host_to_listen_on(const net::Url& url) {
  return !url.is_loopback() ? "" : to_lower(url.host) == "localhost" ? "127.0.0.1" : url.host;
}

/// Adds what follows from the lab's URL and from this machine.
ServeSettings completed(ServeSettings settings, const net::Url& url) {
  net::ServerOptions& http = settings.http;
  const bool tls = !http.tls_certificate.empty();
  if (!settings.listen && tls != (url.scheme == "https")) {
    throw UsageError("the server's URL is {}. {}", url.origin(),
                     tls ? "For TLS, change it to https with pleat-server configure"
                         : "Give --tls-cert and --tls-key, or --listen if a proxy in front provides TLS");
  }
  http.address = settings.listen ? settings.listen->host : host_to_listen_on(url);
  http.port = settings.listen.value_or(url).port();
  const std::uint64_t files = io::raise_open_file_limit();
  http.max_connections =
      std::min(http.max_connections, std::max(files, 2 * kSpareFiles) / 2 - kSpareFiles / 2);
  settings.service.find_gpus = local_gpus;
  if (tls) {
    net::check_tls_files(http);
    settings.service.tls_expiry =
        crypto::Certificate::from_pem(read_file(http.tls_certificate), http.tls_certificate.string())
            .not_after();
  }
  return settings;
}

/// Changes when either file does.
std::string tls_files_text(const net::ServerOptions& http) {
  try {
    return http.tls_certificate.empty() ? "" : read_file(http.tls_certificate) + read_file(http.tls_key);
  } catch (const Error& error) {
    return error.what();
  }
}

class Serving {
 public:
  /// `url` is the lab's at the start. It goes on serving there if the lab moves.
  Serving(Site& site, const ServeOptions& options, net::Url url)
      : options_(options),
        url_(std::move(url)),
        settings_(completed(options.read(), url_)),
        service_(site, settings_.service),
        http_(
            settings_.http, [this](const net::ServerRequest& request) { return service_.answer(request); },
            service_.connection_counts()) {}

  void run() {
    loop_.on(io::Notice::kStopRequested, [this] { loop_.stop(); });
    loop_.on(io::Notice::kReloadRequested, [this] { reload(); });
    const net::ServerOptions& http = settings_.http;
    fmt::print("Listening on {}\n", net::Url{http.tls_certificate.empty() ? "http" : "https",
                                             http.address.empty() ? url_.host : http.address, http_.port()}
                                        .origin());
    std::fflush(stdout);
    if (host::has_service_manager()) {
      host::notify_service_manager("READY=1");
    }
    keep_house();
    watch_tls();
    loop_.run();
    log::info("Stopping");
  }

 private:
  void adopt(const ServeSettings& given) {
    const ServeSettings next = completed(given, url_);
    if (next.http.address != settings_.http.address || next.http.port != settings_.http.port) {
      throw Error("the address to listen on has changed, which needs a restart");
    }
    http_.reconfigure(next.http);
    service_.reconfigure(next.service);
    if (next.service.tls_expiry && next.service.tls_expiry != settings_.service.tls_expiry) {
      log::info("Changed to a new TLS certificate, valid until {}", format_iso(*next.service.tls_expiry));
    }
    settings_ = next;
  }

  void reload() {
    try {
      adopt(options_.read());
      log::info("Read the options again");
    } catch (const std::exception& error) {
      log::error("The options stay as they were: {}", error.what());
    }
  }

  void watch_tls() {
    try {
      if (std::string text = tls_files_text(settings_.http); text != tls_text_) {
        tls_text_ = std::move(text);
        adopt(settings_);
      }
    } catch (const std::exception& error) {
      log::error("The TLS certificate that was read earlier stays in use: {}", error.what());
    }
    tls_timer_.set(mono_now() + kTlsCheckPeriod);
  }

  void keep_house() {
    service_.keep_house(round_++);
    round_timer_.set(mono_now() + kRound);
  }

  const ServeOptions& options_;
  net::Url url_;
  ServeSettings settings_;
  Service service_;
  net::HttpServer http_;
  io::EventLoop loop_;
  std::string tls_text_;
  int round_ = 0;
  io::Timer round_timer_{loop_, [this] { keep_house(); }};
  io::Timer tls_timer_{loop_, [this] { watch_tls(); }};
};

}  // namespace

void serve(CommandLine& line) {
  ServeOptions options(line);
  bool only_check = false;
  line.flag("--check-config", only_check);
  Place place(line);
  line.parse();
  const ServeSettings given = options.read();
  log::add_dates();

  Site site = place.open();
  site.keyring.server_keys();
  const net::Url url = parse_url(site.addresses().url);
  if (only_check) {
    completed(given, url);
    print_line("The options are valid");
    return;
  }
  site.store.prepare();
  io::survive_failed_writes();
  Serving(site, options, url).run();
}

}  // namespace pleat::server
