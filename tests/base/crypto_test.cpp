#include "pleat/base/crypto/certificate.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/files.h"

#include "support/testing.h"

namespace pleat::crypto {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

const WallTime kNow = *parse_iso("2026-06-01T00:00:00Z");

CertificateTerms terms(const std::string& usage, bool may_issue = false) {
  return {"test " + usage, usage, may_issue, kNow - 24h, kNow + 24h};
}

class Chain : public testing::Test {
 protected:
  Certificate issue(const CertificateTerms& wanted) { return root_.issue(wanted, key_.public_key(), key_); }
  void verify(const Certificate& certificate, WallTime time = kNow,
              std::optional<Certificate> intermediate = {}) {
    TrustRoot(root_).verify(certificate, {"the certificate", {"WS"}, time, std::move(intermediate)});
  }

  PrivateKey key_ = PrivateKey::generate(2048);
  Certificate root_ = Certificate::self_signed({"root", "", true, kNow - 1000h, kNow + 1000h}, key_);
};

TEST(Hash, MatchesTheStandardsVector) {
  EXPECT_EQ(to_hex(sha256("abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_F(Chain, ASignatureFitsOnlyItsMessageAndSurvivesPem) {
  const std::string signature = PrivateKey::from_pem(key_.pem(), "the key").sign(sha256("message"));
  const PublicKey key = PublicKey::from_pem(key_.public_key().pem(), "the key");

  EXPECT_TRUE(key.verifies(sha256("message"), signature));
  EXPECT_FALSE(key.verifies(sha256("massage"), signature));
  EXPECT_FALSE(key.verifies(sha256("message"), ""));
}

TEST_F(Chain, ReadsUsagesInBothEncodings) {
  for (const UsageEncoding encoding : {UsageEncoding::kBare, UsageEncoding::kIa5String}) {
    CertificateTerms wanted = terms("AS WS");
    wanted.encoding = encoding;
    EXPECT_THAT(issue(wanted).usages(), ElementsAre("AS", "WS"));
    verify(issue(wanted));
  }
}

TEST_F(Chain, SaysWhichCheckFailed) {
  const PrivateKey other = PrivateKey::generate(2048);
  const Certificate stranger = Certificate::self_signed({"root", "", true, kNow - 1h, kNow + 1h}, other);

  EXPECT_ERROR(verify(issue(terms("AS"))), "has the wrong usage: it needs WS and has AS");
  EXPECT_ERROR(verify(issue(terms("WS")), kNow + 48h), "expired on 2026-06-02");
  EXPECT_ERROR(verify(issue(terms("WS")), kNow - 48h), "is not valid before 2026-05-31");
  EXPECT_ERROR(verify(stranger.issue(terms("WS"), key_.public_key(), other)),
               "was not issued by the trusted root");
}

TEST_F(Chain, AnIntermediateMustBeGivenAndBeAllowedToIssue) {
  const PrivateKey middle_key = PrivateKey::generate(2048);
  const Certificate middle = root_.issue(terms("AS", true), middle_key.public_key(), key_);
  const Certificate no_authority = root_.issue(terms("AS"), middle_key.public_key(), key_);
  const Certificate leaf = middle.issue(terms("WS"), key_.public_key(), middle_key);

  verify(leaf, kNow, middle);
  EXPECT_ERROR(verify(leaf), "was not issued by the trusted root");
  EXPECT_ERROR(verify(no_authority.issue(terms("WS"), key_.public_key(), middle_key), kNow, no_authority),
               "was not issued by the trusted root");
}

TEST_F(Chain, ARememberedChainStillNeedsItsDatesUsageAndIntermediate) {
  const Certificate middle =
      root_.issue({"middle", "AS", true, kNow - 1h, kNow + 1h}, key_.public_key(), key_);
  const std::string leaf = middle.issue(terms("WS"), key_.public_key(), key_).pem();
  const TrustRoot root(root_);
  root.verify_pem(leaf, middle.pem(), {"it", {"WS"}, kNow});

  EXPECT_EQ(root.verify_pem(leaf, middle.pem(), {"it", {"WS"}, kNow + 1min}).id(), key_.public_key().id());
  EXPECT_ERROR(root.verify_pem(leaf, middle.pem(), {"it", {"WS"}, kNow + 2h}), "the issuer of it expired");
  EXPECT_ERROR(root.verify_pem(leaf, middle.pem(), {"it", {"WS"}, kNow - 2h}), "is not valid before");
  EXPECT_ERROR(root.verify_pem(leaf, middle.pem(), {"it", {"AS"}, kNow}), "wrong usage");
  EXPECT_ERROR(root.verify_pem(leaf, "", {"it", {"WS"}, kNow}), "was not issued by the trusted root");
}

TEST(ProductionChain, VerifiesWhileItWasValid) {
  REQUIRE_SHARED_DATA("v8");
  const auto load = [](const std::string& name) {
    return Certificate::from_pem(read_file(shared_data("v8/production-" + name + ".pem")), name);
  };
  const TrustRoot root(load("root"));

  root.verify(load("as"), {"AS", {"AS"}, kNow});
  root.verify(load("ws"), {"WS", {"WS"}, kNow, load("as")});
  EXPECT_ERROR(root.verify(load("ws"), {"WS", {"WS"}, kNow + 24h * 7, load("as")}), "expired on 2026-06-05");
}

}  // namespace
}  // namespace pleat::crypto
