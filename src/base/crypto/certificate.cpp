#include "pleat/base/crypto/certificate.h"

#include <algorithm>
#include <ctime>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "openssl.h"

namespace pleat::crypto {
namespace {

auto usage_oid() {
  return own(OBJ_txt2obj("1.2.3.4.70.64.72", 1), ASN1_OBJECT_free);
}

std::string text_of(const ASN1_STRING* string) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(string)),
          static_cast<std::size_t>(ASN1_STRING_length(string))};
}

std::time_t to_seconds(WallTime time) {
  return std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
}

WallTime to_wall_time(const ASN1_TIME* time) {
  std::tm parts{};
  require(ASN1_TIME_to_tm(time, &parts) == 1, "read a certificate's date");
  using namespace std::chrono;
  const sys_days day = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  return day + hours(parts.tm_hour) + minutes(parts.tm_min) + seconds(parts.tm_sec);
}

void add_extension(X509* certificate, X509* issuer, int nid, const char* value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const auto extension = own(X509V3_EXT_conf_nid(nullptr, &context, nid, value), X509_EXTENSION_free);
  require(extension && X509_add_ext(certificate, extension.get(), -1) == 1, "add a certificate extension");
}

void add_usage(X509* certificate, const CertificateTerms& terms) {
  std::string bytes = terms.usage;
  if (terms.encoding == UsageEncoding::kIa5String) {
    const int length = static_cast<int>(bytes.size());
    std::string header(ASN1_object_size(0, length, V_ASN1_IA5STRING) - length, '\0');
    unsigned char* cursor = buffer_of(header);
    ASN1_put_object(&cursor, 0, length, V_ASN1_IA5STRING, V_ASN1_UNIVERSAL);
    bytes = header + bytes;
  }
  const auto value = own(ASN1_OCTET_STRING_new(), ASN1_OCTET_STRING_free);
  require(value && ASN1_OCTET_STRING_set(value.get(), bytes_of(bytes), static_cast<int>(bytes.size())) == 1,
          "encode a key usage");
  const auto extension =
      own(X509_EXTENSION_create_by_OBJ(nullptr, usage_oid().get(), 0, value.get()), X509_EXTENSION_free);
  require(extension && X509_add_ext(certificate, extension.get(), -1) == 1, "add a key usage");
}

[[noreturn]] void throw_chain_error(X509_STORE_CTX* context, const ChainRequirement& requirement,
                                    const char* root_remedy) {
  const int code = X509_STORE_CTX_get_error(context);
  const X509* culprit = X509_STORE_CTX_get_current_cert(context);
  const std::string what =
      (X509_STORE_CTX_get_error_depth(context) > 0 ? "the issuer of " : "") + requirement.what;
  ERR_clear_error();
  if (code == X509_V_ERR_CERT_HAS_EXPIRED) {
    throw Error("{} expired on {}. If this machine's clock ({}) is right, the lab must renew it", what,
                format_iso(to_wall_time(X509_get0_notAfter(culprit))), format_iso(requirement.time));
  }
  if (code == X509_V_ERR_CERT_NOT_YET_VALID) {
    throw Error("{} is not valid before {}. Check this machine's clock, which says {}", what,
                format_iso(to_wall_time(X509_get0_notBefore(culprit))), format_iso(requirement.time));
  }
  throw Error("{} was not issued by the trusted root ({}). {}", requirement.what,
              X509_verify_cert_error_string(code), root_remedy);
}

}  // namespace

Certificate::Certificate(X509* owned) : certificate_(owned, X509_free) {}

Certificate Certificate::from_pem(std::string_view pem, std::string_view what) {
  X509* certificate = read_pem(pem, PEM_read_bio_X509);
  if (certificate == nullptr) {
    throw Error("{} is not a readable certificate in PEM form", what);
  }
  return Certificate(certificate);
}

Certificate Certificate::create(const CertificateTerms& terms, const PublicKey& subject, X509* issuer,
                                const PrivateKey& issuer_key) {
  Certificate made(X509_new());
  X509* x509 = made.certificate_.get();
  require(x509 != nullptr, "make a certificate");
  issuer = issuer != nullptr ? issuer : x509;
  const auto serial = own(BN_bin2bn(bytes_of(random_bytes(16)), 16, nullptr), BN_free);
  require(
      X509_set_version(x509, X509_VERSION_3) == 1 &&
          BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(x509)) != nullptr &&
          X509_NAME_add_entry_by_NID(X509_get_subject_name(x509), NID_commonName, MBSTRING_UTF8,
                                     bytes_of(terms.name), static_cast<int>(terms.name.size()), -1, 0) == 1 &&
          X509_set_issuer_name(x509, X509_get_subject_name(issuer)) == 1 &&
          ASN1_TIME_set(X509_getm_notBefore(x509), to_seconds(terms.not_before)) != nullptr &&
          ASN1_TIME_set(X509_getm_notAfter(x509), to_seconds(terms.not_after)) != nullptr &&
          X509_set_pubkey(x509, subject.key_.get()) == 1,
      "fill in a certificate");
  add_extension(x509, issuer, NID_basic_constraints, terms.may_issue ? "critical,CA:TRUE" : "CA:FALSE");
  add_extension(x509, issuer, NID_subject_key_identifier, "hash");
  add_extension(x509, issuer, NID_authority_key_identifier, "keyid");
  if (!terms.usage.empty()) {
    add_usage(x509, terms);
  }
  require(X509_sign(x509, issuer_key.pair_.key_.get(), EVP_sha256()) > 0, "sign a certificate");
  // OpenSSL caches a certificate's extensions when it first looks at it, which here was before they were
  // added.
  return from_pem(made.pem(), "the new certificate");
}

Certificate Certificate::self_signed(const CertificateTerms& terms, const PrivateKey& key) {
  return create(terms, key.public_key(), nullptr, key);
}

Certificate Certificate::issue(const CertificateTerms& terms, const PublicKey& subject,
                               const PrivateKey& own_key) const {
  return create(terms, subject, certificate_.get(), own_key);
}

std::string Certificate::pem() const {
  return write_pem([this](BIO* bio) { return PEM_write_bio_X509(bio, certificate_.get()); });
}

std::string Certificate::fingerprint() const {
  std::string digest(32, '\0');
  require(X509_digest(certificate_.get(), EVP_sha256(), buffer_of(digest), nullptr) == 1,
          "hash a certificate");
  return to_hex(digest);
}

PublicKey Certificate::public_key() const {
  return {X509_get_pubkey(certificate_.get()), "the certificate's key"};
}

std::vector<std::string> Certificate::usages() const {
  const int index = X509_get_ext_by_OBJ(certificate_.get(), usage_oid().get(), -1);
  if (index < 0) {
    return {};
  }
  const std::string bytes = text_of(X509_EXTENSION_get_data(X509_get_ext(certificate_.get(), index)));
  const unsigned char* cursor = bytes_of(bytes);
  const auto wrapped =
      own(d2i_ASN1_IA5STRING(nullptr, &cursor, static_cast<long>(bytes.size())), ASN1_STRING_free);
  ERR_clear_error();
  return split(wrapped ? text_of(wrapped.get()) : bytes);
}

WallTime Certificate::not_before() const {
  return to_wall_time(X509_get0_notBefore(certificate_.get()));
}

WallTime Certificate::not_after() const {
  return to_wall_time(X509_get0_notAfter(certificate_.get()));
}

PublicKey TrustRoot::verify_pem(const std::string& certificate, const std::string& intermediate,
                                ChainRequirement requirement) const {
  if (!intermediate.empty()) {
    requirement.intermediate = Certificate::from_pem(intermediate, "the intermediate of " + requirement.what);
  }
  return verify(Certificate::from_pem(certificate, requirement.what), requirement);
}

PublicKey TrustRoot::verify(const Certificate& certificate, const ChainRequirement& requirement) const {
  const auto store = own(X509_STORE_new(), X509_STORE_free);
  const auto untrusted = own(
      sk_X509_new_null(), +[](STACK_OF(X509) * stack) { sk_X509_free(stack); });
  const auto context = own(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  if (requirement.intermediate) {
    sk_X509_push(untrusted.get(), requirement.intermediate->certificate_.get());
  }
  const auto add = [&](const Certificate& issuer) {
    return X509_STORE_add_cert(store.get(), issuer.certificate_.get()) == 1;
  };
  require(store && context && std::ranges::all_of(issuers_, add) &&
              X509_STORE_CTX_init(context.get(), store.get(), certificate.certificate_.get(),
                                  untrusted.get()) == 1,
          "check a certificate");
  X509_STORE_CTX_set_time(context.get(), 0, to_seconds(requirement.time));
  if (X509_verify_cert(context.get()) != 1) {
    throw_chain_error(context.get(), requirement,
                      keys_ ? "If the lab has published a new fingerprint, join again with it. If it has "
                              "restored an old backup, it must put its latest keys back"
                            : "Check that trust-root is this lab's root.pem");
  }
  const std::vector<std::string> usages = certificate.usages();
  if (std::ranges::find_first_of(usages, requirement.usages) == usages.end()) {
    throw Error("{} has the wrong usage: it needs {} and has {}. The lab must sign with the right key",
                requirement.what, join(requirement.usages, " or "),
                usages.empty() ? "none" : printable(join(usages, " "), 80));
  }
  PublicKey key = certificate.public_key();
  if (keys_ && !keys_->contains(key.id())) {
    throw Error("{} is revoked: the lab's latest statement of its keys does not list it", requirement.what);
  }
  return key;
}

}  // namespace pleat::crypto
