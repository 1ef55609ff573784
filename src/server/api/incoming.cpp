#include "incoming.h"

#include "pleat/base/text.h"
#include "pleat/contracts/protocol/server.h"

namespace pleat::server {
namespace {

constexpr std::size_t kLongestAddress = 46;

/// A proxy appends the address that it saw; what comes before that is the client's own claim.
std::string sender_of(const net::ServerRequest& request, bool trust_proxy) {
  const std::vector<std::string> forwarded = split(request.header("x-forwarded-for"), ", ");
  return !forwarded.empty() && (trust_proxy || is_from_loopback(request))
             ? printable(forwarded.back(), kLongestAddress)
             : request.peer;
}

}  // namespace

Incoming::Incoming(const net::ServerRequest& head, std::shared_ptr<const ServiceOptions> present)
    : request(head),
      options(std::move(present)),
      address(sender_of(head, options->trust_proxy)),
      network(net::network_of(address)),
      label(fmt::format("[{}] ", address)) {}

bool Incoming::has_extensions() const {
  return request.header(protocol::kExtensionsHeader) == protocol::kExtensionsVersion;
}

void Incoming::identify(const std::string& client_id) {
  label = fmt::format("[{} host {}] ", address, protocol::host_id(client_id));
}

void Incoming::require_length_within(std::uint64_t limit) const {
  if (parse_number<std::uint64_t>(request.header("content-length")).value_or(0) > limit) {
    throw Refused(413, fmt::format("the message is larger than the limit of {}", format_size(limit)));
  }
}

net::ServerReply refusal(int status, std::string_view reason, std::string_view remedy,
                         std::optional<Duration> wait) {
  net::ServerReply reply(status, kJson, protocol::refusal_reply(reason, remedy));
  if (wait) {
    reply.headers["Retry-After"] = std::to_string(std::chrono::ceil<std::chrono::seconds>(*wait).count());
  }
  return reply;
}

void reading_message(const std::function<void()>& read) {
  try {
    read();
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    throw Refused(400, error.what());
  }
}

bool is_from_loopback(const net::ServerRequest& request) {
  return request.peer == "::1" || request.peer.starts_with("127.");
}

}  // namespace pleat::server
