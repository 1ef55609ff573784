// What every transfer needs, and the download that units and cores share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "pleat/client/runner/data_directory.h"
#include "pleat/client/runner/failure.h"
#include "pleat/client/runner/lab.h"
#include "pleat/contracts/protocol/messages.h"
#include "pleat/system/net/http_client.h"

namespace pleat::runner {

/// One job's way to a lab.
struct Link {
  DataDirectory data;
  net::ClientOptions http;
  Lab lab;
  /// Free space that a download must leave.
  std::uint64_t reserve_bytes = 0;
  std::stop_token stop;
  /// Starts each log line.
  std::string label;
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress = [](auto, auto) {};

  /// For the calls about one unit, each of which repeats its request. A proxy that is set in mid-unit must
  /// not get to see the passkey there.
  Link carrying(const protocol::Request& request) const;
  /// Announces the extensions, and returns whatever reply comes.
  net::ClientReply call(net::ClientRequest request) const;
  net::ClientReply post(const std::string& url, std::string json, net::ClientRequest request = {}) const;
};

bool has_extensions(const net::ClientReply& reply);
/// Whether the reply is a success with a body that could be the server's, rather than a proxy's or a portal's
/// page.
bool is_answer(const net::ClientReply& reply);
/// Describes a reply that is not an answer. `server` is a URL.
engine::Failure refusal(const net::ClientReply& reply, const std::string& server,
                        engine::Fault if_server_refused);

/// Completes `part` from where it ends, and goes on after a cut for as long as each try gets further.
void fetch_file(const Link& link, const std::string& url, const std::filesystem::path& part,
                std::uint64_t limit);

}  // namespace pleat::runner
