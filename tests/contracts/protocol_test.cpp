#include <random>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/base/version.h"
#include "pleat/contracts/protocol/client.h"
#include "pleat/contracts/protocol/payload.h"
#include "pleat/contracts/protocol/server.h"

#include "support/testing.h"

namespace pleat::protocol {
namespace {

using namespace std::chrono_literals;
using crypto::Certificate;
using crypto::PrivateKey;
using crypto::sha256;

const WallTime kNow = *parse_iso("2026-05-10T12:00:00Z");
constexpr std::chrono::days kYear{365};

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part) {
  return text.replace(text.find(old_part), old_part.size(), new_part);
}

TEST(SignedText, LaysOutContainersNumbersAndStringsAsV8Does) {
  const std::string text =
      signed_text(R"({"user":"Zoë \"Z\"/\n","n":18446744073709551615,"f":[1.5,2.0,0.1234567,1e-7],"none":[],)"
                  R"("os":{"type":"linux","beta":false},"deep":{"cpu":{"cpus":2},"l":[{}]}})");

  EXPECT_EQ(to_hex(sha256(text)), "8e2e7b73d9f9863c529164970ec733846347ceca5bf6a7c0f944da57c976de88") << text;
  EXPECT_EQ(signed_text(R"([-1e-9,100.0,-9223372036854775808,null,"\u007f\u0001\u2029\t\\"])"),
            R"([0, 100, -9223372036854775808, null, "\u007f\u0001\u2029\t\\"])");
}

crypto::TrustRoot production_root() {
  return crypto::TrustRoot(
      Certificate::from_pem(read_file(shared_data("v8/production-root.pem")), "the root"));
}

TEST(StockClient, ItsRequestVerifiesAndOursHasTheSameMembers) {
  REQUIRE_SHARED_DATA("v8");
  const std::string body = read_file(shared_data("v8/v8-assign-request.json"));

  const Exchange theirs = read_posted(body, production_root()).exchange;
  const Exchange ours = sign_request(theirs.request(), PrivateKey::generate(2048));

  EXPECT_EQ(to_hex(sha256(signed_text(body))),
            "839cbfdd6ac40a7a14aba536322129b72de10f0a3a3398f51d496feeeff5e656");
  EXPECT_EQ(theirs.unit_id(), "i5HPQsiRp1IxOd1Luhfv0Z6SYdRrlD7kUidN2XTnsVs");
  EXPECT_THAT(
      replaced(ours.message(), to_base64(ours.request().client_id), to_base64(theirs.request().client_id)),
      testing::StartsWith(replaced(body.substr(0, body.find(R"(},"signature":")")), R"("8.5.7")",
                                   fmt::format(R"("{}","client":"Pleat")", version()))));
  EXPECT_ERROR(read_posted(replaced(body, "TestUser", "TestUsex"), production_root()), "does not match");
}

/// Making keys is slow, so one test walks through each stage and tries all its faults.
class ExchangeTest : public testing::Test {
 protected:
  Signer signer(const std::string& usage, WallTime start = kNow - 1h) const {
    return {server_key, root.certificate()
                            .issue({usage, usage, false, start, start + 24h}, server_key.public_key(), key)
                            .pem()};
  }
  Exchange assigned() const { return sign_assignment(request, assignment, signer("AS")); }
  Exchange issued() const {
    return sign_work(assigned(), {.time = kNow, .gen = 3, .sha256 = sha256("unit")}, signer("WS"));
  }

  const PrivateKey key = PrivateKey::generate(2048);
  const PrivateKey server_key = PrivateKey::generate(2048);
  const crypto::TrustRoot root{
      Certificate::self_signed({"root", "", true, kNow - 9 * kYear, kNow + 9 * kYear}, key)};
  const crypto::TrustRoot other_root{
      Certificate::self_signed({"other", "", true, kNow - kYear, kNow + kYear}, server_key)};
  const Exchange request =
      sign_request({.time = kNow,
                    .user = "not UTF-8: \xff",
                    .gpus = {{"gpu:01:00:00", "nvidia", 1, 2, GpuApi{0, 0, "9.0", "13.0"}}},
                    .excluded_projects = {7}},
                   key);
  const Assignment assignment{.time = kNow,
                              .ws = "ws.invalid",
                              .project = 5,
                              .deadline = 3600s,
                              .timeout = 60s,
                              .core = {0x50, "http://127.0.0.1/core.tar", sha256("core")}};
};

TEST_F(ExchangeTest, GrowsStepByStepAndSurvivesStorage) {
  const Exchange second = accept_assignment(request, assigned().message(), root, kNow);
  const Work work{.time = kNow, .gen = 3, .sha256 = sha256("unit"), .size = 4};
  const Exchange served = sign_work(read_posted(second.message(), root).exchange, work, signer("WS"));
  const Exchange third = Exchange::load(accept_work(second, served.message(), root, kNow).save(), "the file");
  const Exchange dumped = sign_results(third, {ResultStatus::kDumped}, key);
  const Exchange fourth = sign_results(dumped, {ResultStatus::kOk, sha256("result")}, key);

  const Posted posted = read_posted(upload_offer(fourth, 6), root);

  EXPECT_EQ(posted.size, 6);
  EXPECT_EQ(posted.exchange.unit_id(), request.unit_id());
  EXPECT_EQ(posted.exchange.request().gpus.at(0).cuda->compute, "9.0");
  EXPECT_THAT(posted.exchange.request().excluded_projects, testing::ElementsAre(7));
  EXPECT_EQ(posted.exchange.assignment()->core.type, 0x50);
  EXPECT_EQ(posted.exchange.work()->gen, 3);
  EXPECT_EQ(posted.exchange.results()->sha256, sha256("result"));
  EXPECT_EQ(posted.exchange.deadline(), kNow + 1h);
  EXPECT_EQ(read_posted(dumped.message(), root).exchange.results()->status, ResultStatus::kDumped);
  EXPECT_EQ(Exchange::load(request.save(), "the file").message(), request.message());
  EXPECT_ERROR(Exchange::load(replaced(third.save(), R"("format":1)", R"("format":2)"), "the file"),
               "upgrade Pleat");
}

TEST_F(ExchangeTest, RefusesRepliesThatFailAnyCheck) {
  const Exchange second = assigned();
  const std::string& reply = second.message();
  const Exchange other = sign_request({.time = kNow, .number = 2}, key);

  EXPECT_ERROR(accept_assignment(request, reply, other_root, kNow), "not issued by the trusted root");
  EXPECT_ERROR(accept_assignment(request, reply, root, kNow + kYear), "expired");
  EXPECT_ERROR(accept_assignment(other, reply, root, kNow), "does not echo the request");
  EXPECT_ERROR(accept_assignment(request, replaced(reply, "ws.invalid", "xs.invalid"), root, kNow),
               "altered");
  EXPECT_ERROR(
      accept_assignment(request, sign_assignment(request, assignment, signer("WS")).message(), root, kNow),
      "wrong usage");
  EXPECT_ERROR(accept_assignment(request, "<html>", root, kNow), "not valid JSON");
  EXPECT_ERROR(accept_assignment(request, request.message(), root, kNow), "'assignment' is missing");

  const Work work{.time = kNow, .gen = 3, .sha256 = sha256("unit")};
  const std::string unit = sign_work(second, work, signer("WS")).message();
  EXPECT_ERROR(accept_work(second, replaced(unit, R"("gen":3)", R"("gen":4)"), root, kNow), "altered");
  EXPECT_ERROR(accept_work(second, sign_work(second, work, signer("AS")).message(), root, kNow),
               "wrong usage");
  EXPECT_ERROR(accept_work(assigned(), unit, root, kNow), "does not echo the assignment");

  const std::string signature = to_base64(server_key.sign(sha256("core")));
  const auto verify = [&](const std::string& bytes, const std::string& usage, const std::string& text) {
    verify_core(assignment.core, sha256(bytes), signer(usage).certificate, text, root, kNow);
  };
  verify("core", "core", signature + "\n");
  verify("core", "core27 core50", signature);
  EXPECT_ERROR(verify("core", "core27", signature), "wrong usage");
  EXPECT_ERROR(verify("cord", "core", signature), "damaged or altered");
  EXPECT_ERROR(verify("core", "core", to_base64(server_key.sign(sha256("cord")))), "does not match");
}

TEST_F(ExchangeTest, TrustsAReceiptOnlyForItsOwnUploadButDespiteAWrongClock) {
  const Exchange sent = sign_results(issued(), {ResultStatus::kOk, sha256("result")}, key);
  const auto read = [&](const Receipt& receipt, const Signer& by, WallTime now) {
    return std::get<Receipt>(read_upload_reply(sent, receipt_reply(receipt, by), root, now));
  };
  const Receipt good{sent.unit_id(), sha256("result"), kNow + 1h, Verdict::kAccepted, 1200};
  Receipt backdated = good;
  backdated.time = kNow - kYear;

  EXPECT_EQ(read(good, signer("WS"), kNow + kYear).credit, 1200);
  EXPECT_EQ(read(good, signer("WS"), kNow - kYear).verdict, Verdict::kAccepted);
  EXPECT_EQ(read(good, signer("WS", kNow + kYear), kNow + kYear).credit, 1200);
  EXPECT_ERROR(read(backdated, signer("WS", kNow - kYear), kNow), "expired");
  EXPECT_ERROR(read(good, signer("AS"), kNow), "wrong usage");
  EXPECT_ERROR(read({"other", good.sha256, kNow, Verdict::kRejected}, signer("WS"), kNow), "another unit");
  EXPECT_ERROR(read({sent.unit_id(), "", kNow, Verdict::kExpired}, signer("WS"), kNow), "another upload");
  EXPECT_ERROR(read_upload_reply(sent, replaced(receipt_reply(good, signer("WS")), "accepted", "rejected"),
                                 root, kNow),
               "altered");
  EXPECT_EQ(std::get<UploadOffset>(read_upload_reply(sent, offset_reply(9), root, kNow)).bytes, 9);
  EXPECT_EQ(
      read_unit_reply(sent, receipt_reply({sent.unit_id(), "", kNow}, signer("WS")), root, kNow).verdict,
      Verdict::kWanted);
}

TEST_F(ExchangeTest, ThePromiseOfAReceiptIsSigned) {
  const Exchange second = assigned();
  const Work work{.time = kNow, .sha256 = sha256("unit"), .size = 4};
  const Exchange third = sign_work(second, work, signer("WS"));
  const auto without = [](const std::string& text) { return replaced(text, R"(,"receipts":true)", ""); };

  EXPECT_TRUE(accept_work(second, third.message(), root, kNow).work()->receipts);
  EXPECT_ERROR(accept_work(second, without(third.message()), root, kNow), "altered");
  EXPECT_TRUE(Exchange::load(without(third.save()), "a unit of Pleat 0.1.0").work()->receipts);
  EXPECT_FALSE(Exchange::load(without(issued().save()), "a plain v8 unit").work()->receipts);
}

TEST(Replies, PlainOnesAndRefusalsAreRead) {
  EXPECT_EQ(read_plain_upload_reply(plain_upload_reply("ok", 1)), "ok");
  EXPECT_EQ(read_plain_upload_reply("{}"), std::nullopt);
  EXPECT_ERROR(read_plain_upload_reply("<html>"), "not valid JSON");
  EXPECT_EQ(read_refusal(R"({"error":"no\nwork"})")->reason, "no\\x0awork");
  EXPECT_EQ(read_refusal(R"({"error":{"message":"no work"}})")->reason, "no work");
  EXPECT_EQ(read_refusal(refusal_reply("no work", "Wait"))->remedy, "Wait");
  EXPECT_FALSE(read_refusal("<html>"));
}

TEST(Urls, FallBackToHttpsOnTheHost) {
  EXPECT_EQ(work_server_url({.ws = "ws.invalid"}), "https://ws.invalid");
  EXPECT_EQ(work_server_url({.ws = "ws.invalid", .ws_url = "http://[::1]:80/"}), "http://[::1]:80");
  EXPECT_THAT(collection_server_urls({.cs = {"::1", "cs.invalid"}}),
              testing::ElementsAre("https://[::1]", "https://cs.invalid"));
}

TEST(Credit, HasABonusOnlyBeforeTheTimeout) {
  const Assignment assignment{.deadline = 1200s, .timeout = 400s, .credit = 1000};

  EXPECT_EQ(estimate_credit(assignment, 100s), 3000);
  EXPECT_EQ(estimate_credit(assignment, 400s), 1000);
  EXPECT_EQ(estimate_credit(assignment, -5s), 1000);
  EXPECT_EQ(estimate_credit({.deadline = 1200s, .timeout = 400s, .credit = 1000, .max_bonus = 2}, 100s),
            2000);
}

/// The payload and the rest.
std::pair<std::string, std::string> split_in_pieces(std::string_view body, std::size_t piece) {
  std::string payload;
  FunctionSink sink([&](std::string_view bytes) { payload += bytes; });
  PayloadSplitter splitter(sink, "the body");
  for (std::size_t at = 0; at < body.size(); at += piece) {
    splitter.write(body.substr(at, piece));
  }
  const std::string rest = splitter.finish();
  return {payload, rest};
}

TEST(Payload, OnlyTheTopLevelStringIsTakenHoweverTheBodyIsCut) {
  const std::string before = R"({"a":{"data":"AA"},"b":["data","}\\"],"c":"data","\"data":"x", "data" : ")";
  const std::string after = R"(","d":{"data":"BB"}})";
  const std::string body = before + R"(\/\u002b8\n\u003d)" + after;

  for (std::size_t piece = 1; piece <= body.size(); ++piece) {
    EXPECT_THAT(split_in_pieces(body, piece), testing::Pair("\xff\xef", before + after));
  }
  EXPECT_THAT(split_in_pieces(R"({"data":{"x":"AA"}})", 1), testing::Pair("", R"({"data":{"x":"AA"}})"));
}

TEST(Payload, AMessageHasItsStatedLengthAndSplitsBackIntoItsParts) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must be repeatable.
  for (const std::size_t size : {0, 1, 2, 3, 49'152, 100'001}) {
    std::string payload(size, '\0');
    std::ranges::generate(payload, [&] { return static_cast<char>(random()); });
    PayloadMessage message(R"({"a":1})", std::make_unique<StringSource>(payload), size);

    const std::string body = read_all(message, limits::kMiB, "the body");

    EXPECT_EQ(body.size(), message.size());
    EXPECT_THAT(split_in_pieces(body, 1 + random() % 5000), testing::Pair(payload, R"({"a":1,"data":""})"));
  }
}

TEST(Payload, BadBodiesAreRefused) {
  EXPECT_ERROR(split_in_pieces(R"({"data":"AAAA)", 3), "stops in the middle");
  EXPECT_ERROR(split_in_pieces(R"({"data":"AA","data":"AA"})", 3), "two payloads");
  EXPECT_ERROR(split_in_pieces(R"({"data":"A!"})", 3), "stray byte");
  EXPECT_ERROR(split_in_pieces(R"({"data":"A\q"})", 3), "stray escape");
  EXPECT_ERROR(split_in_pieces(std::string(limits::kMessageBytes + 1, ' '), 4096), "larger than the limit");
}

}  // namespace
}  // namespace pleat::protocol
