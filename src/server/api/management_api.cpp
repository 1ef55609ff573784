#include "management_api.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/log.h"
#include "pleat/base/text.h"
#include "pleat/system/net/url.h"

#include "management/operation.h"
#include "management/uploaded_inputs.h"
#include "openapi_text.h"

namespace pleat::server {
namespace {

net::ServerReply api_error(int status, const std::string& message) {
  return {status, "application/json", dump_json({{"error", {{"message", message}}}}) + '\n'};
}

Call call_in(const net::ServerRequest& request, std::string body) {
  Call call{request.method, request.path.substr(kApiPrefix.size())};
  for (const std::string& pair : split(request.query, "&")) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    const std::string name = net::percent_decoded(pair.substr(0, equals));
    if (!call.query.emplace(name, net::percent_decoded(pair.substr(std::min(equals + 1, pair.size()))))
             .second) {
      throw UsageError("the query has '{}' twice. Give a list with commas", printable(name, 40));
    }
  }
  call.body = std::move(body);
  return call;
}

/// Its hash lets a client check a download that it has resumed.
net::ServerReply document_reply(const net::ServerRequest& request, const Document& document) {
  net::ServerReply reply = request.method == "GET"
                               ? net::content_reply(request, document.content)
                               : net::ServerReply(200, "", std::make_unique<ContentReader>(document.content),
                                                  document.content.size());
  ContentReader bytes(document.content);
  reply.headers["ETag"] = fmt::format("\"{}\"", to_hex(crypto::sha256(bytes)));
  reply.headers["Content-Type"] = document.type;
  reply.headers["Cache-Control"] = "no-store, no-transform";
  reply.headers["X-Content-Type-Options"] = "nosniff";
  return reply;
}

template <typename Kind>
bool is_a(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

int status_of(const Error& error) {
  return is_a<UsageError>(error)    ? 400
         : is_a<NotFound>(error)    ? 404
         : is_a<WrongMethod>(error) ? 405
         : is_a<Conflict>(error)    ? 409
         : is_a<Damaged>(error)     ? 410
                                    : 422;
}

/// Behind a proxy, it is the way to the proxy that counts.
bool is_confidential(const net::ServerRequest& request, bool trust_proxy) {
  const std::string scheme = to_lower(request.header("x-forwarded-proto"));
  const bool forwarded = !scheme.empty() || !request.header("x-forwarded-for").empty();
  if (forwarded && (trust_proxy || is_from_loopback(request))) {
    return scheme == "https";
  }
  return request.has_tls || is_from_loopback(request);
}

}  // namespace

std::optional<Token> ManagementApi::token_of(const net::ServerRequest& request) {
  const std::vector<std::string> words = split(request.header("authorization"));
  if (words.size() != 2 || to_lower(words[0]) != "bearer") {
    return std::nullopt;
  }
  const std::vector<Token> tokens = site_.database.tokens.all();
  const auto found = std::ranges::find(tokens, crypto::sha256(words[1]), &Token::sha256);
  return found == tokens.end() ? std::nullopt : std::optional(*found);
}

net::ServerReply ManagementApi::perform(const Incoming& incoming, const Token& token, std::string body) {
  const net::ServerRequest& request = incoming.request;
  try {
    const Call call = call_in(request, std::move(body));
    std::string last_line;
    const Document document = perform_call(site_, call, incoming.options->find_gpus,
                                           [&](const std::string& line) { last_line = line; });
    if (!last_line.empty()) {
      log::info("{} {} with the token '{}': {}", call.method, call.path, token.name, last_line);
    }
    return document_reply(request, document);
  } catch (const Error& error) {
    if (is_a<SystemError>(error) || is_a<DatabaseFault>(error)) {
      throw;
    }
    return api_error(status_of(error), error.what());
  }
}

net::Answer ManagementApi::receive(const Incoming& incoming, const Token& token) {
  const net::ServerRequest& request = incoming.request;
  const std::uint64_t limit = request.method == "PUT" ? kMostPieceBytes : limits::kMessageBytes;
  const auto too_large = [limit] {
    return api_error(413, fmt::format("the request is larger than the limit of {}", format_size(limit)));
  };
  if (parse_number<std::uint64_t>(request.header("content-length")).value_or(0) > limit) {
    return too_large();
  }
  const auto body = std::make_shared<std::string>();
  return net::BodyReceiver{
      [=](std::string_view bytes) {
        return body->append(bytes).size() > limit ? std::optional(too_large()) : std::nullopt;
      },
      [this, &incoming, token, body] { return perform(incoming, token, std::move(*body)); }};
}

std::optional<net::Answer> ManagementApi::answer(const Incoming& incoming) {
  const net::ServerRequest& request = incoming.request;
  const std::optional<Token> token = token_of(request);
  if (!token && site_.database.tokens.all().empty()) {
    return std::nullopt;
  }
  if (request.method == "GET" && request.path.substr(kApiPrefix.size()) == "/openapi.yaml") {
    return net::ServerReply(200, "application/yaml", kOpenApiText);
  }
  if (!is_confidential(request, incoming.options->trust_proxy)) {
    return api_error(
        403,
        "the API needs TLS. Use the lab's https address, and revoke any token that was sent here. A "
        "proxy must send X-Forwarded-Proto: https");
  }
  if (!token) {
    net::ServerReply reply = api_error(
        401,
        "the request has no token, or one that is unknown or revoked. Make one with pleat-server add-token");
    reply.headers["WWW-Authenticate"] = "Bearer";
    return reply;
  }
  if (token->read_only && request.method != "GET") {
    return api_error(
        403,
        fmt::format("the token '{}' is read-only. Use one that was made without --read-only", token->name));
  }
  return receive(incoming, *token);
}

}  // namespace pleat::server
