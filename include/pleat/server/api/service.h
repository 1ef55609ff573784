// The server's HTTP interface (docs/protocol.md).
#pragma once

#include <memory>

#include "pleat/server/projects/projects.h"
#include "pleat/server/storage/site.h"
#include "pleat/system/net/http_server.h"

namespace pleat::server {

struct ServiceOptions {
  /// The units that one host may have at once; 0 for no limit.
  std::int64_t units_per_host = 256;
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
};

/// Keeps only caches and counters between calls, so any thread of any process may answer any request.
class Service {
 public:
  Service(Site& site, const ServiceOptions& options);
  ~Service();

  net::ServerReply answer(net::ServerRequest& request);
  /// To be called at the start, with round 0, and then every few minutes. It logs its failures.
  void keep_house(int round);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::server
