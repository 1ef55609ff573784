#include "pleat/client/runner/link.h"

#include "pleat/base/files.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/contracts/protocol/client.h"

namespace pleat::runner {
namespace {

using engine::Fault;

constexpr int kPartialContent = 206;
constexpr int kRangeNotSatisfiable = 416;

bool is_web_page(const net::ClientReply& reply) {
  return to_lower(reply.header("Content-Type")).starts_with("text/html");
}

/// One request for the rest of the file.
void fetch_rest(const Link& link, const std::string& url, OutputFile& part, std::uint64_t limit) {
  std::uint64_t done = part.size();
  std::uint64_t total = 0;
  const auto require_within_limit = [&](std::uint64_t size) {
    if (size > limit) {
      part.truncate(0);
      throw Error("the download is larger than its limit of {}", format_size(limit));
    }
  };
  SpaceGuard guarded(part, link.data, link.reserve_bytes);
  FunctionSink sink([&](std::string_view bytes) {
    require_within_limit(done += bytes.size());
    guarded.write(bytes);
    link.on_progress(done, std::max(done, total));
  });
  net::ClientRequest request{.url = url};
  if (done > 0) {
    request.headers.push_back(fmt::format("Range: bytes={}-", done));
  }
  request.route_body = [&](const net::ClientReply& reply) -> Sink* {
    if (!is_answer(reply)) {
      return nullptr;
    }
    if (reply.status != kPartialContent) {
      part.truncate(done = 0);
    } else if (!reply.header("Content-Range").starts_with(fmt::format("bytes {}-", done))) {
      part.truncate(0);
      throw net::NetworkError("the server sent another part of the file than was asked for");
    }
    const std::uint64_t rest = parse_number<std::uint64_t>(reply.header("Content-Length")).value_or(0);
    require_within_limit(rest);
    require_within_limit(total = done + rest);
    require_space(link.data, rest, link.reserve_bytes);
    return &sink;
  };
  const net::ClientReply reply = link.call(request);
  // With nothing left to send, the file is whole; its hash will tell if it is not.
  if (!is_answer(reply) && reply.status != kRangeNotSatisfiable) {
    throw FailureError(refusal(reply, url, Fault::kNetwork));
  }
}

}  // namespace

Link Link::carrying(const protocol::Request& request) const {
  Link link = *this;
  link.http.direct_on_loopback = !request.passkey.empty();
  return link;
}

net::ClientReply Link::call(net::ClientRequest request) const {
  request.headers.push_back(fmt::format("{}: {}", protocol::kExtensionsHeader, protocol::kExtensionsVersion));
  return net::perform(request, http, stop);
}

net::ClientReply Link::post(const std::string& url, std::string json, net::ClientRequest request) const {
  request.method = "POST";
  request.url = url;
  request.headers.emplace_back("Content-Type: application/json");
  request.body_size = json.size();
  request.open_body = [json = std::move(json)] { return std::make_unique<StringSource>(json); };
  return call(std::move(request));
}

bool has_extensions(const net::ClientReply& reply) {
  return reply.header(protocol::kExtensionsHeader) == protocol::kExtensionsVersion;
}

bool is_answer(const net::ClientReply& reply) {
  return reply.ok() && !is_web_page(reply) && !trim(reply.body).starts_with('<');
}

engine::Failure refusal(const net::ClientReply& reply, const std::string& server, Fault if_server_refused) {
  const std::string origin = net::origin_of(server);
  const std::optional<protocol::Refusal> said = protocol::read_refusal(reply.body);
  if (!said) {
    return {Fault::kNetwork,
            {reply.ok() ? fmt::format("a web page came instead of the answer from {}", origin)
                        : fmt::format("{} answered with HTTP status {}", origin, reply.status),
             "If this lasts, check the proxy, any network log-in page, and the lab's news"},
            reply.retry_after()};
  }
  // These speak of the moment, not of the request.
  const bool passing =
      reply.status == 408 || reply.status == 429 || (reply.status >= 500 && reply.status != 503);
  return {passing ? Fault::kNetwork : if_server_refused,
          {fmt::format("{} says: {}", origin, said->reason), said->remedy},
          reply.retry_after()};
}

void fetch_file(const Link& link, const std::string& url, const fs::path& part, std::uint64_t limit) {
  OutputFile file(part);
  while (true) {
    const std::uint64_t before = file.size();
    try {
      fetch_rest(link, url, file, limit);
      file.sync();
      return;
    } catch (const net::NetworkError& error) {
      if (file.size() <= before || link.stop.stop_requested()) {
        throw;
      }
      log::debug("{}Resuming the download at {}: {}", link.label, format_size(file.size()), error.what());
    }
  }
}

}  // namespace pleat::runner
