// X.509 certificates with Folding@home's key-usage extension (OID 1.2.3.4.70.64.72).
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/crypto/key.h"

struct x509_st;

namespace pleat::crypto {

/// Both occur in production: the text itself, or the text as a DER IA5String.
enum class UsageEncoding { kBare, kIa5String };

struct CertificateTerms {
  std::string name;
  /// Space-separated: AS, WS, core, coreXX. Empty for a root.
  std::string usage;
  bool may_issue = false;
  WallTime not_before;
  WallTime not_after;
  UsageEncoding encoding = UsageEncoding::kIa5String;
};

class Certificate {
 public:
  /// Reads the first certificate in the text; throws, naming `what`, if there is none.
  static Certificate from_pem(std::string_view pem, std::string_view what);
  static Certificate self_signed(const CertificateTerms& terms, const PrivateKey& key);

  /// Issues a certificate for `subject`. `own_key` is this certificate's key.
  Certificate issue(const CertificateTerms& terms, const PublicKey& subject, const PrivateKey& own_key) const;

  std::string pem() const;
  /// The SHA-256 of the DER form, in hexadecimal.
  std::string fingerprint() const;
  PublicKey public_key() const;
  std::vector<std::string> usages() const;
  WallTime not_before() const;
  WallTime not_after() const;

 private:
  friend class TrustRoot;
  explicit Certificate(x509_st* owned);
  static Certificate create(const CertificateTerms& terms, const PublicKey& subject, x509_st* issuer,
                            const PrivateKey& issuer_key);

  std::shared_ptr<x509_st> certificate_;
};

struct ChainRequirement {
  /// Names the certificate in errors: "the work server's certificate".
  std::string what;
  /// The certificate needs one of these.
  std::vector<std::string> usages;
  WallTime time;
  /// Without one, the root itself must have issued the certificate.
  std::optional<Certificate> intermediate;
};

/// A lab's root certificate, and what the lab has since said about its keys.
class TrustRoot {
 public:
  explicit TrustRoot(const Certificate& root) : root_(root), issuers_{root} {}
  /// The lab is known by `root`, but certificates must come from one of `issuers`. With `keys`, they must
  /// also be for a key with one of those ids.
  TrustRoot(Certificate root, std::vector<Certificate> issuers, std::optional<std::set<std::string>> keys)
      : root_(std::move(root)), issuers_(std::move(issuers)), keys_(std::move(keys)) {}

  /// Checks path, dates and usage, and returns the certificate's key. The error says which check failed.
  PublicKey verify(const Certificate& certificate, const ChainRequirement& requirement) const;
  /// The same for certificates in PEM form; `intermediate` may be empty.
  PublicKey verify_pem(const std::string& certificate, const std::string& intermediate,
                       ChainRequirement requirement) const;
  const Certificate& certificate() const { return root_; }
  /// Whether a certificate that once passed may since have been revoked.
  bool lists_keys() const { return keys_.has_value(); }

 private:
  Certificate root_;
  std::vector<Certificate> issuers_;
  std::optional<std::set<std::string>> keys_;
};

}  // namespace pleat::crypto
