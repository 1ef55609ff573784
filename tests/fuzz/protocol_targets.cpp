// What a client and a server read from each other.
#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/protocol/lab_news.h"
#include "pleat/contracts/protocol/payload.h"
#include "pleat/contracts/protocol/server.h"

#include "fuzz.h"
#include "identity.h"

namespace pleat::fuzz {
namespace {

using protocol::Exchange;

Identity make_identity() {
  const fs::path file = fs::read_symlink("/proc/self/exe").replace_filename("fuzz-key.pem");
  if (!fs::exists(file)) {
    write_file_atomically(file, crypto::PrivateKey::generate(2048).pem(), 0600);
  }
  const auto key = crypto::PrivateKey::from_pem(read_file(file), file.string());
  const WallTime from = kNow - std::chrono::days(1);
  const WallTime until = kNow + std::chrono::days(1);
  const auto root = crypto::Certificate::self_signed({"root", "", true, from, until}, key);
  return {key, crypto::TrustRoot(root),
          root.issue({"server", "AS WS", false, from, until}, key.public_key(), key)};
}

/// One unit at each of its steps.
struct Steps {
  const crypto::PrivateKey& key = identity().key;
  std::string hash = crypto::sha256("payload");
  protocol::Signer signer{key, identity().certificate.pem(), ""};
  Exchange requested =
      protocol::sign_request({.time = kNow,
                              .gpus = {{.id = "gpu:01:00:00", .cuda = {{0, 0, "9.0", "13.0"}}}},
                              .excluded_projects = {3}},
                             key);
  Exchange assigned = protocol::sign_assignment(requested,
                                                {.time = kNow,
                                                 .ws = "ws.test",
                                                 .deadline = std::chrono::hours(2),
                                                 .timeout = std::chrono::hours(1),
                                                 .credit = 1000,
                                                 .gpus = {"gpu:01:00:00"},
                                                 .core = {0x50, "core.tar", hash}},
                                                signer);
  Exchange issued =
      protocol::sign_work(assigned, {.time = kNow, .cs = {"cs.test"}, .sha256 = hash, .size = 7}, signer);
  Exchange finished = protocol::sign_results(issued, {.sha256 = hash}, key);
};

const Steps& steps() {
  static const Steps all;
  return all;
}

void fuzz_json(std::string_view input) {
  if (const auto text = attempt([&] { return protocol::signed_text(input); })) {
    require(protocol::signed_text(*text) == *text, "the signed text of a signed text is itself");
  }
}

Seeds json_seeds() {
  return {R"({"a":[1,-2.50,1e3,18446744073709551615,null,true],"b":{"c":"\u2028\n\ud83d\ude00é"},"d":{}})",
          std::string(limits::kMessageDepth, '[') + std::string(limits::kMessageDepth, ']')};
}

/// The payload, and the rest of the body.
std::pair<std::string, std::string> split_body(const std::function<void(Sink&)>& feed) {
  std::string rest;
  std::string payload = written_by([&](Sink& sink) {
    protocol::PayloadSplitter splitter(sink, "the body");
    feed(splitter);
    rest = splitter.finish();
  });
  return {std::move(payload), std::move(rest)};
}

void fuzz_payload(std::string_view input) {
  require(attempt([&] { return split_body([&](Sink& sink) { sink.write(input); }); }) ==
              attempt([&] { return split_body([&](Sink& sink) { write_in_pieces(input, sink); }); }),
          "splitting pieces equals splitting the whole");

  protocol::PayloadMessage message(R"({"a":{"data":"x"}})",
                                   std::make_unique<StringSource>(std::string(input)), input.size());
  const auto [payload, rest] = split_body([&](Sink& sink) {
    require(copy_stream(message, sink) == message.size(), "a message has the size that it announces");
  });
  require(payload == input && rest == R"({"a":{"data":"x"},"data":""})", "a payload round-trips");
}

void fuzz_exchange(std::string_view input) {
  const std::optional<Exchange> exchange = attempt([&] { return Exchange::load(input, "the exchange"); });
  if (!exchange) {
    return;
  }
  const Exchange again = Exchange::load(exchange->save(), "the saved exchange");
  require(again.message() == exchange->message() && again.unit_id() == exchange->unit_id(),
          "an exchange round-trips");
  if (const std::optional<protocol::Assignment>& assignment = exchange->assignment()) {
    for (const Duration elapsed : {Duration(0), exchange->deadline() - exchange->request().time}) {
      require(protocol::estimate_credit(*assignment, elapsed) >= 0, "credit is not negative");
    }
    protocol::work_server_url(*assignment);
  }
  if (exchange->work()) {
    protocol::collection_server_urls(*exchange->work());
  }
}

/// Without certificates and keys, which loading does not read, most mutations hit what it does.
Seeds exchange_seeds() {
  std::string text = steps().finished.save();
  for (std::size_t start = 0; (start = text.find("-----BEGIN")) != std::string::npos;) {
    text.erase(start, text.find('"', start) - start);
  }
  for (std::size_t start = 0; (start = text.find(R"("signature":")", start)) != std::string::npos;) {
    start += std::string_view(R"("signature":")").size();
    text.erase(start, text.find('"', start) - start);
  }
  return {text};
}

void require_unaltered(const Exchange& taken, const Exchange& original) {
  require(taken.unit_id() == original.unit_id() &&
              protocol::signed_text(taken.assignment_json()) ==
                  protocol::signed_text(original.assignment_json()) &&
              protocol::signed_text(taken.work_json()) == protocol::signed_text(original.work_json()),
          "only what was signed is taken");
}

/// The first byte chooses the reader.
void fuzz_replies(std::string_view input) {
  const Steps& unit = steps();
  const crypto::TrustRoot& root = identity().root;
  const std::string_view reply = input.substr(input.empty() ? 0 : 1);
  if (input.starts_with('a')) {
    if (const auto taken = attempt([&] { return accept_assignment(unit.requested, reply, root, kNow); })) {
      require_unaltered(*taken, unit.assigned);
    }
  } else if (input.starts_with('w')) {
    if (const auto taken = attempt([&] { return accept_work(unit.assigned, reply, root, kNow); })) {
      require_unaltered(*taken, unit.issued);
    }
  } else if (input.starts_with('u')) {
    const auto answer = attempt([&] { return read_upload_reply(unit.finished, reply, root, kNow); });
    const auto* receipt = answer ? std::get_if<protocol::Receipt>(&*answer) : nullptr;
    require(receipt == nullptr || (receipt->verdict == protocol::Verdict::kAccepted && receipt->credit == 5),
            "only the receipt that was signed is taken");
  } else if (input.starts_with('e')) {
    require(!attempt([&] { return read_unit_reply(unit.issued, reply, root, kNow); }),
            "an upload's receipt never says whether a unit is wanted");
  } else if (input.starts_with('n')) {
    if (const auto news = attempt([&] { return protocol::read_lab_news(reply); })) {
      require_printable(news->title + news->client_version);
    }
  } else if (const std::optional<protocol::Refusal> refusal = protocol::read_refusal(reply)) {
    require_printable(refusal->reason + refusal->remedy);
  } else if (const auto status = attempt([&] { return protocol::read_plain_upload_reply(reply); })) {
    require_printable(status->value_or(""));
  }
}

Seeds reply_seeds() {
  const Steps& unit = steps();
  const std::string receipt = receipt_reply(
      {unit.issued.unit_id(), unit.hash, kNow, protocol::Verdict::kAccepted, 5, ""}, unit.signer);
  return {"a" + unit.assigned.message(),
          "w" + unit.issued.message(),
          "n" + protocol::lab_news_reply({"A lab", "0.3.0", protocol::Rank{1, 2, 3, 4}}),
          "u" + receipt,
          "e" + receipt,
          "u" + protocol::offset_reply(7),
          "-" + protocol::refusal_reply("no work", "Wait"),
          "-" + protocol::plain_upload_reply("ok", 5)};
}

void fuzz_posted(std::string_view input) {
  if (const auto posted = attempt([&] { return protocol::read_posted(input, identity().root); })) {
    const Exchange& taken = posted->exchange;
    require_unaltered(taken, taken.work()         ? steps().issued
                             : taken.assignment() ? steps().assigned
                                                  : steps().requested);
    require(!taken.results() || taken.results()->sha256 == steps().hash, "only the signed result is taken");
    require(posted->size.value_or(0) <= limits::kPayloadBytes, "an offer is within the limit");
  }
}

}  // namespace

const Identity& identity() {
  static const Identity only = make_identity();
  return only;
}

std::vector<Target> protocol_targets() {
  return {
      {"json", fuzz_json, json_seeds},
      {"payload", fuzz_payload,
       [] { return Seeds{R"({"a":["\"",{"data":"x"}], "data" : "UG\/x\u002b\nYQ=="})"}; }},
      {"exchange", fuzz_exchange, exchange_seeds},
      {"replies", fuzz_replies, reply_seeds},
      {"posted", fuzz_posted,
       [] {
         return Seeds{steps().requested.message(), upload_offer(steps().finished, 7)};
       }},
  };
}

}  // namespace pleat::fuzz
