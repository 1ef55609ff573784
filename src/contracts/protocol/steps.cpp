// Signs and verifies each step of the exchange, for both sides: they check the same envelopes in the same
// way.

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/protocol/server.h"

#include "codec.h"
#include "envelopes.h"

namespace pleat::protocol {
namespace {

using crypto::Certificate;
using crypto::TrustRoot;

/// The prefix keeps a receipt's signature from passing for any other.
std::string receipt_digest(const Json& data) {
  return crypto::sha256("receipt" + signed_text_of(data));
}

/// What a client makes of its own text must be what a receiver parses, even if it was not UTF-8.
Json as_received(const Json& value) {
  return parse_json(dump_json(value), "the message");
}

void check_signature(const crypto::PublicKey& key, const Json& envelope, std::string_view digest,
                     std::string_view what) {
  if (!key.verifies(digest, base64_member(envelope, "signature"))) {
    throw Error("the signature of {} does not match: it was altered after it was signed", what);
  }
}

crypto::PublicKey work_server_key(const Json& envelope, const TrustRoot& root, WallTime time) {
  return root.verify_pem(text_member(envelope, "certificate"), optional_text(envelope, "intermediate"),
                         {"the work server's certificate", {"WS"}, time});
}

void check_assignment(const Envelopes& envelopes, const TrustRoot& root, WallTime time) {
  const Json& envelope = envelopes.at(Envelope::kAssignment);
  const crypto::PublicKey key = root.verify_pem(text_member(envelope, "certificate"), "",
                                                {"the assignment server's certificate", {"AS"}, time});
  check_signature(key, envelope, envelopes.digest(Envelope::kAssignment), "the assignment");
}

void check_work(const Envelopes& envelopes, const TrustRoot& root, WallTime time) {
  const Json& envelope = envelopes.at(Envelope::kWork);
  check_signature(work_server_key(envelope, root, time), envelope, envelopes.digest(Envelope::kWork),
                  "the unit");
}

/// Our own envelopes and the new one from a reply, which must echo ours.
Envelopes extend(const Exchange& sent, const Json& reply, Envelope added) {
  Envelopes ours = Envelopes::of(sent);
  const Envelopes theirs = Envelopes::in(reply);
  for (const Envelope echoed : {Envelope::kRequest, Envelope::kAssignment}) {
    if (echoed != added && signed_text_of(theirs.at(echoed)) != signed_text_of(ours.at(echoed))) {
      throw Error("it does not echo the {} that was sent", kEnvelopeNames.of(echoed));
    }
  }
  ours.put(added, theirs.at(added));
  return ours;
}

Json work_server_envelope(const Json& data, const Signer& signer) {
  return {{"data", as_received(data)},
          {"signature", ""},
          {"certificate", signer.certificate},
          {"intermediate", signer.intermediate}};
}

Exchange add_signed(Envelopes envelopes, Envelope added, Json envelope, const crypto::PrivateKey& key) {
  envelopes.put(added, std::move(envelope));
  envelopes.all.back()["signature"] = to_base64(key.sign(envelopes.digest(added)));
  return envelopes.decode();
}

Receipt verified_receipt(const Exchange& sent, const Json& envelope, const TrustRoot& root, WallTime now) {
  const Json& data = member(envelope, "data");
  const Receipt receipt = decode_receipt(data);
  const auto key = [&] {
    try {
      return work_server_key(envelope, root, now);
    } catch (const Error&) {
      // Our clock may be wrong. A key that had expired before the unit was issued is still refused.
      if (receipt.time < sent.work().value().time) {
        throw;
      }
      return work_server_key(envelope, root, receipt.time);
    }
  };
  check_signature(key(), envelope, receipt_digest(data), "the receipt");
  if (receipt.unit_id != sent.unit_id()) {
    throw Error("its receipt is for another unit");
  }
  return receipt;
}

}  // namespace

Exchange sign_request(const Request& request, const crypto::PrivateKey& key) {
  Request own = request;
  own.client_id = key.public_key().id();
  return add_signed(
      {}, Envelope::kRequest,
      {{"data", as_received(encode(own))}, {"signature", ""}, {"pub-key", key.public_key().pem()}}, key);
}

Exchange accept_assignment(const Exchange& sent, std::string_view reply, const TrustRoot& root,
                           WallTime now) {
  return read_message(reply, "the assignment server's reply", [&](const Json& json) {
    const Envelopes envelopes = extend(sent, json, Envelope::kAssignment);
    check_assignment(envelopes, root, now);
    return envelopes.decode();
  });
}

bool is_assigned_under(const Exchange& exchange, const TrustRoot& root) {
  try {
    check_assignment(Envelopes::of(exchange), root, exchange.assignment().value().time);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Exchange accept_work(const Exchange& sent, std::string_view reply, const TrustRoot& root, WallTime now) {
  return read_message(reply, "the work server's reply", [&](const Json& json) {
    const Envelopes envelopes = extend(sent, json, Envelope::kWork);
    check_work(envelopes, root, now);
    return envelopes.decode();
  });
}

Exchange sign_results(const Exchange& exchange, const Results& results, const crypto::PrivateKey& key) {
  Json envelope;
  envelope["status"] = std::string(kResultStatusNames.of(results.status));
  if (results.status != ResultStatus::kDumped) {
    envelope["sha256"] = to_base64(results.sha256);
  }
  return add_signed(Envelopes::of(exchange), Envelope::kResults, std::move(envelope), key);
}

std::string upload_offer(const Exchange& exchange, std::uint64_t size) {
  const std::string message = exchange.message();
  return fmt::format(R"({},"size":{}}})", message.substr(0, message.size() - 1), size);
}

std::variant<UploadOffset, Receipt> read_upload_reply(const Exchange& sent, std::string_view reply,
                                                      const TrustRoot& root, WallTime now) {
  return read_message(reply, "the reply to the upload", [&](const Json& json) {
    using Answer = std::variant<UploadOffset, Receipt>;
    if (json.contains("offset")) {
      return Answer(UploadOffset{size_member(json, "offset")});
    }
    const Receipt receipt = verified_receipt(sent, member(json, "receipt"), root, now);
    if (receipt.verdict == Verdict::kWanted || receipt.sha256 != sent.results().value().sha256) {
      throw Error("its receipt is for another upload");
    }
    return Answer(receipt);
  });
}

Receipt read_unit_reply(const Exchange& sent, std::string_view reply, const TrustRoot& root, WallTime now) {
  return read_message(reply, "the work server's reply", [&](const Json& json) {
    Receipt receipt = verified_receipt(sent, member(json, "receipt"), root, now);
    if (receipt.verdict == Verdict::kAccepted || receipt.verdict == Verdict::kRejected) {
      throw Error("its receipt is for an upload");
    }
    return receipt;
  });
}

std::optional<std::string> read_plain_upload_reply(std::string_view reply) {
  return read_message(reply, "the reply to the upload", [](const Json& json) -> std::optional<std::string> {
    if (!json.is_object()) {
      throw Error("it is not a JSON object");
    }
    if (!json.contains("results") || !json.at("results").contains("status")) {
      return std::nullopt;
    }
    return printable(text_member(json.at("results"), "status"), 80);
  });
}

std::optional<Refusal> read_refusal(std::string_view body) {
  constexpr std::size_t kLongest = 500;
  try {
    const Json json = parse_json(body, "the reply");
    const Json& error = member(json, "error");
    if (error.is_string()) {
      return Refusal{printable(text_member(json, "error"), kLongest), ""};
    }
    return Refusal{printable(text_member(error, error.contains("reason") ? "reason" : "message"), kLongest),
                   printable(optional_text(error, "remedy"), kLongest)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

crypto::PublicKey core_key(int type, std::string_view certificate, const TrustRoot& root, WallTime now) {
  return root.verify_pem(std::string(certificate), "",
                         {"the core's certificate", {"core", fmt::format("core{:02x}", type)}, now});
}

void verify_core(const CoreReference& core, std::string_view archive_sha256, std::string_view certificate,
                 std::string_view signature, const TrustRoot& root, WallTime now) {
  if (archive_sha256 != core.sha256) {
    throw Error("the core archive's SHA-256 is {}, but the assignment says {}: it was damaged or altered",
                to_hex(archive_sha256), to_hex(core.sha256));
  }
  const crypto::PublicKey key = core_key(core.type, certificate, root, now);
  if (!key.verifies(archive_sha256, from_base64(signature).value_or(""))) {
    throw Error("the signature of the core archive does not match: it was altered after it was signed");
  }
}

Posted read_posted(std::string_view body, const TrustRoot& root) {
  return read_message(body, "the message", [&](const Json& json) {
    const auto size = json.contains("size") ? std::optional(size_member(json, "size")) : std::nullopt;
    const Envelopes envelopes = Envelopes::in(json);
    Posted posted{envelopes.decode(), size};
    const Exchange& exchange = posted.exchange;
    const Json& request = envelopes.at(Envelope::kRequest);
    const auto client = crypto::PublicKey::from_pem(text_member(request, "pub-key"), "the client's key");
    check_signature(client, request, envelopes.digest(Envelope::kRequest), "the request");
    if (exchange.request().client_id != client.id()) {
      throw Error("the request's id is not that of its key");
    }
    if (exchange.assignment()) {
      check_assignment(envelopes, root, exchange.assignment()->time);
    }
    if (exchange.work()) {
      check_work(envelopes, root, exchange.work()->time);
    }
    if (exchange.results()) {
      check_signature(client, envelopes.at(Envelope::kResults), envelopes.digest(Envelope::kResults),
                      "the results");
    }
    return posted;
  });
}

Exchange sign_assignment(const Exchange& exchange, const Assignment& assignment, const Signer& signer) {
  return add_signed(
      Envelopes::of(exchange), Envelope::kAssignment,
      {{"data", as_received(encode(assignment))}, {"signature", ""}, {"certificate", signer.certificate}},
      signer.key);
}

Exchange sign_work(const Exchange& exchange, const Work& work, const Signer& signer) {
  return add_signed(Envelopes::of(exchange), Envelope::kWork, work_server_envelope(encode(work), signer),
                    signer.key);
}

std::string offset_reply(std::uint64_t bytes) {
  return fmt::format(R"({{"offset":{}}})", bytes);
}

std::string receipt_reply(const Receipt& receipt, const Signer& signer) {
  Json envelope = work_server_envelope(encode(receipt), signer);
  envelope["signature"] = to_base64(signer.key.sign(receipt_digest(envelope.at("data"))));
  return dump_json({{"receipt", envelope}});
}

std::string plain_upload_reply(std::string_view status, std::int64_t credit) {
  Json reply;
  reply["results"] = {{"status", std::string(status)}, {"credit", credit}};
  return dump_json(reply);
}

std::string refusal_reply(std::string_view reason, std::string_view remedy) {
  Json reply;
  reply["error"] = {{"message", remedy.empty() ? std::string(reason) : fmt::format("{}. {}", reason, remedy)},
                    {"reason", std::string(reason)},
                    {"remedy", std::string(remedy)}};
  return dump_json(reply);
}

}  // namespace pleat::protocol
