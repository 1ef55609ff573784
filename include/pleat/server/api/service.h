// The server's HTTP interface (docs/protocol.md).
#pragma once

#include <memory>

#include "pleat/server/projects/projects.h"
#include "pleat/server/storage/site.h"
#include "pleat/system/net/http_server.h"

namespace pleat::server {

struct ServiceOptions {
  // What may be held at once; 0 for no limit.
  std::int64_t units_per_host = 256;
  std::int64_t units_per_address = 1024;
  /// Of unfinished uploads.
  std::uint64_t upload_mib_per_host = 4096;
  std::uint64_t upload_mib_per_address = 16384;
  /// From one address, on average; 0 for no limit.
  int requests_per_second = 50;
  /// Believe X-Forwarded-For from any peer, and not only from loopback.
  bool trust_proxy = false;
  bool status_page = true;
  /// As in protocol::LabNews.
  std::string lab_title;
  std::string client_version;
  /// For the trials of runs that are added through the API.
  GpuFinder find_gpus;
  /// When the TLS certificate that is being served ends.
  std::optional<WallTime> tls_expiry;
};

/// Keeps only caches and counters between calls, so any thread of any process may answer any request.
class Service {
 public:
  Service(Site& site, const ServiceOptions& options);
  ~Service();

  net::Answer answer(const net::ServerRequest& request);
  /// For the requests that begin from now on.
  void reconfigure(const ServiceOptions& options);
  /// For the HttpServer to fill in, and the metrics to show.
  std::shared_ptr<net::ConnectionCounts> connection_counts() const;
  /// To be called at the start, with round 0, and then every few minutes. It logs its failures.
  void keep_house(int round);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::server
