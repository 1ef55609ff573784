// The researcher's API over HTTP: who may call it, and which status each refusal gets (docs/api.md).
#pragma once

#include <optional>

#include "pleat/server/management/lab.h"
#include "pleat/system/net/http_server.h"

namespace pleat::server {

class ManagementApi {
 public:
  ManagementApi(Site& site, GpuFinder find_gpus, bool trust_proxy)
      : site_(site), find_gpus_(std::move(find_gpus)), trust_proxy_(trust_proxy) {}

  /// The request's token, if it has one that is good.
  std::optional<Token> token_of(const net::ServerRequest& request);
  /// Nothing while the lab has no token. A fault of this server throws.
  std::optional<net::ServerReply> answer(net::ServerRequest& request);

 private:
  bool is_confidential(const net::ServerRequest& request) const;
  net::ServerReply perform(net::ServerRequest& request, const Token& token);

  Site& site_;
  GpuFinder find_gpus_;
  bool trust_proxy_;
};

bool is_from_loopback(const net::ServerRequest& request);

}  // namespace pleat::server
