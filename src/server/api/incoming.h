// One request on its way through the server, and the ways to refuse it.
#pragma once

#include "pleat/server/api/service.h"

namespace pleat::server {

inline constexpr const char* kJson = "application/json";

struct Incoming {
  Incoming(const net::ServerRequest& head, std::shared_ptr<const ServiceOptions> present);

  bool has_extensions() const;
  /// Once its key is known.
  void identify(const std::string& client_id);
  /// Throws Refused if its Content-Length is larger.
  void require_length_within(std::uint64_t limit) const;

  net::ServerRequest request;
  std::shared_ptr<const ServiceOptions> options;
  /// The sender's, which behind a proxy is not the peer's, and its net::network_of().
  std::string address;
  std::string network;
  /// Begins each line that is logged for it.
  std::string label;
};

/// The message is at fault. A v8 client gives up its unit on any status but 503, so use this with care.
class Refused : public Error {
 public:
  Refused(int status, const std::string& reason) : Error("{}", reason), status(status) {}

  int status;
};

net::ServerReply refusal(int status, std::string_view reason, std::string_view remedy = "",
                         std::optional<Duration> wait = {});
/// Lays a failure of `read` at the door of the message, unless it is this machine's.
void reading_message(const std::function<void()>& read);

bool is_from_loopback(const net::ServerRequest& request);

}  // namespace pleat::server
