// The server's HTTP interface (docs/protocol.md).
#pragma once

#include <memory>

#include "pleat/server/dispatch/dispatch.h"
#include "pleat/server/storage/site.h"
#include "pleat/system/net/http_server.h"

namespace pleat::server {

struct ServiceOptions {
  DispatchLimits dispatch;
  /// From one address, on average; 0 for no limit.
  int requests_per_second = 50;
  /// Believe X-Forwarded-For from any peer, and not only from loopback.
  bool trust_proxy = false;
  bool status_page = true;
};

/// Keeps only caches and counters between calls, so any thread of any process may answer any request.
class Service {
 public:
  Service(Site& site, const ServiceOptions& options);
  ~Service();

  net::ServerReply answer(net::ServerRequest& request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pleat::server
