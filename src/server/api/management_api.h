// The researcher's API over HTTP: who may call it, and which status each refusal gets (docs/api.md).
#pragma once

#include <optional>

#include "pleat/server/management/lab.h"

#include "incoming.h"

namespace pleat::server {

class ManagementApi {
 public:
  explicit ManagementApi(Site& site) : site_(site) {}

  /// The request's token, if it has one that is good.
  std::optional<Token> token_of(const net::ServerRequest& request);
  /// Nothing while the lab has no token. A fault of this server throws. `incoming` must outlive a receiver.
  std::optional<net::Answer> answer(const Incoming& incoming);

 private:
  net::Answer receive(const Incoming& incoming, const Token& token);
  net::ServerReply perform(const Incoming& incoming, const Token& token, std::string body);

  Site& site_;
};

}  // namespace pleat::server
