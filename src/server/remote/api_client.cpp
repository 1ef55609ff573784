#include "api_client.h"

#include <algorithm>
#include <thread>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/server/api/address.h"
#include "pleat/system/net/url.h"

namespace pleat::server {
namespace {

/// Neither this call nor any other will fare better.
class Barred : public net::NetworkError {
 public:
  using net::NetworkError::NetworkError;
};

[[noreturn]] void throw_refusal(const net::ClientReply& reply, const std::string& url) {
  const Json body = Json::parse(reply.body, nullptr, false);
  const Json::json_pointer place("/error/message");
  const std::string message =
      body.is_object() && body.contains(place) && body.at(place).is_string()
          ? body.at(place).get<std::string>()
          : fmt::format("{} answers with the status {}, and not as a Pleat server does", net::origin_of(url),
                        reply.status);
  switch (reply.status) {
    case 400:
      throw UsageError("{}", message);
    case 404:
      throw NotFound("{}", message);
    case 409:
      throw Conflict("{}", message);
    case 410:
      throw Damaged("{}", message);
    case 422:
      throw Error("{}", message);
    case 502:
    case 503:
    case 504:
      throw net::NetworkError("{}", message);
    default:
      throw Barred("{}", message);
  }
}

std::string query_of(const Call& call) {
  std::string query;
  for (const auto& [name, value] : call.query) {
    query += fmt::format("{}{}={}", query.empty() ? '?' : '&', name, net::percent_encoded(value));
  }
  return query;
}

}  // namespace

struct ApiClient::Download : Sink {
  void write(std::string_view bytes) override {
    writer->write(bytes);
    hash.write(bytes);
    size += bytes.size();
  }

  void restart() {
    writer.emplace(fs::temp_directory_path());
    hash = {};
    size = 0;
  }

  std::optional<ContentWriter> writer;
  crypto::Sha256 hash;
  std::uint64_t size = 0;
};

ApiClient::ApiClient(const std::string& url, const std::string& token)
    : base_(parse_url(url).origin() + std::string(kApiPrefix)),
      authorization_("Authorization: Bearer " + token),
      options_{.direct_on_loopback = true} {
  if (!net::is_confidential(base_, options_)) {
    throw UsageError("{} has no TLS, so anyone on the way could read the token. Use the lab's https address",
                     net::origin_of(base_));
  }
  if (!std::ranges::all_of(token,
                           [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; })) {
    throw UsageError("the token is garbled. Give just the word that pleat-server add-token printed");
  }
}

void ApiClient::try_once(const Call& call, Download& download) const {
  net::ClientRequest request{.method = call.method,
                             .url = url_of(call.path) + query_of(call),
                             .headers = {authorization_},
                             .route_body = [&](const net::ClientReply& reply) -> Sink* {
                               if (reply.status != 206) {
                                 download.restart();
                               }
                               return reply.ok() ? &download : nullptr;
                             }};
  net::ClientOptions options = options_;
  if (call.method != "GET") {
    request.open_body = [&] { return std::make_unique<StringSource>(call.body); };
    request.body_size = call.body.size();
    // The server says nothing while it tries new runs.
    options.timeout = call.method == "POST" ? std::chrono::hours(24) : options.timeout;
  } else if (download.size > 0) {
    request.headers.push_back(fmt::format("Range: bytes={}-", download.size));
  }
  const net::ClientReply reply = net::perform(request, options, {});
  if (!reply.ok() && reply.status != 416) {
    throw_refusal(reply, request.url);
  }
  if (reply.header("etag").find(to_hex(download.hash.digest())) == std::string::npos) {
    download.restart();
    throw net::NetworkError("the answer from {} is damaged, or is not a Pleat server's",
                            net::origin_of(base_));
  }
}

Content ApiClient::send(const Call& call) const {
  constexpr int kMostFruitlessTries = 4;
  // To add runs a second time would make them twice.
  const bool may_repeat = call.method != "POST" || call.path == "/uploads";
  Download download;
  download.restart();
  std::uint64_t furthest = 0;
  for (int fruitless = 0;;) {
    try {
      try_once(call, download);
      return download.writer->finish();
    } catch (const net::UntrustedServer& error) {
      throw Barred("{}. If the lab has its own certificate, name that file in SSL_CERT_FILE", error.what());
    } catch (const Barred&) {
      throw;
    } catch (const net::NetworkError& error) {
      fruitless = download.size > furthest ? 0 : fruitless + 1;
      furthest = std::max(furthest, download.size);
      if (!may_repeat) {
        throw net::NetworkError("{}. See with pleat-server status whether it was done, before you repeat it",
                                error.what());
      }
      if (fruitless == kMostFruitlessTries) {
        throw;
      }
      std::this_thread::sleep_for(fruitless * fruitless * std::chrono::milliseconds(250));
    }
  }
}

Json ApiClient::json(const Call& call) const {
  ContentReader answer(send(call));
  return Json::parse(read_all(answer, limits::kUnpackedBytes, "the answer"));
}

}  // namespace pleat::server
