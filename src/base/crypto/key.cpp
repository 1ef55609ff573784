#include "pleat/base/crypto/key.h"

#include <mutex>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"

#include "openssl.h"

namespace pleat::crypto {
namespace {

/// Setting a context up costs as much as checking a signature, so each key does it once and uses copies.
class SignatureContext {
 public:
  auto copy(EVP_PKEY* key, int (*start)(EVP_PKEY_CTX*)) {
    const std::lock_guard lock(mutex_);
    if (!model_) {
      auto context = own(EVP_PKEY_CTX_new(key, nullptr), EVP_PKEY_CTX_free);
      require(context && start(context.get()) == 1 &&
                  EVP_PKEY_CTX_set_rsa_padding(context.get(), RSA_PKCS1_PADDING) == 1 &&
                  EVP_PKEY_CTX_set_signature_md(context.get(), sha256_method()) == 1,
              "prepare a signature");
      model_ = std::move(context);
    }
    auto context = own(EVP_PKEY_CTX_dup(model_.get()), EVP_PKEY_CTX_free);
    require(context != nullptr, "prepare a signature");
    return context;
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<EVP_PKEY_CTX, void (*)(EVP_PKEY_CTX*)> model_{nullptr, EVP_PKEY_CTX_free};
};

/// Null unless the text is one RSA key in the usual form. OpenSSL 3's general decoder takes longer than
/// checking several signatures, and a server reads a key in every request.
EVP_PKEY* read_usual_rsa_key(std::string_view pem) {
  using namespace std::string_view_literals;
  constexpr auto kBegin = "-----BEGIN PUBLIC KEY-----\n"sv;
  constexpr auto kEnd = "-----END PUBLIC KEY-----\n"sv;
  // A SEQUENCE's tag and length, the algorithm rsaEncryption, a BIT STRING's tag, length and padding, the
  // key.
  constexpr auto kAlgorithm = "\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00\x03\x82"sv;
  constexpr std::size_t kAlgorithmAt = 4;
  constexpr std::size_t kKeyAt = kAlgorithmAt + kAlgorithm.size() + 3;
  if (!pem.starts_with(kBegin) || !pem.ends_with(kEnd)) {
    return nullptr;
  }
  const std::string der =
      from_base64(pem.substr(kBegin.size(), pem.size() - kBegin.size() - kEnd.size())).value_or("");
  if (der.size() <= kKeyAt || der.substr(kAlgorithmAt, kAlgorithm.size()) != kAlgorithm) {
    return nullptr;
  }
  const unsigned char* cursor = bytes_of(der) + kKeyAt;
  return d2i_PublicKey(EVP_PKEY_RSA, nullptr, &cursor, static_cast<long>(der.size() - kKeyAt));
}

}  // namespace

struct PublicKey::Prepared {
  SignatureContext checking;
  SignatureContext signing;
};

PublicKey::PublicKey(EVP_PKEY* owned, std::string_view what)
    : key_(owned, EVP_PKEY_free), prepared_(std::make_shared<Prepared>()) {
  if (owned == nullptr) {
    throw Error("{} is not a readable key in PEM form", what);
  }
  const int bits = EVP_PKEY_get_bits(owned);
  if (EVP_PKEY_get_base_id(owned) != EVP_PKEY_RSA || bits < 2048 || bits > 8192) {
    throw Error("{} is not an RSA key of 2048 to 8192 bits", what);
  }
}

PublicKey PublicKey::from_pem(std::string_view pem, std::string_view what) {
  EVP_PKEY* usual = read_usual_rsa_key(pem);
  return {usual != nullptr ? usual : read_pem(pem, PEM_read_bio_PUBKEY), what};
}

std::string PublicKey::pem() const {
  return write_pem([this](BIO* bio) { return PEM_write_bio_PUBKEY(bio, key_.get()); });
}

std::string PublicKey::id() const {
  BIGNUM* number = nullptr;
  require(EVP_PKEY_get_bn_param(key_.get(), OSSL_PKEY_PARAM_RSA_N, &number) == 1, "read a modulus");
  const auto modulus = own(number, BN_free);
  std::string bytes(BN_num_bytes(number), '\0');
  BN_bn2bin(number, buffer_of(bytes));
  return sha256(bytes);
}

bool PublicKey::verifies(std::string_view digest, std::string_view signature) const {
  const auto context = prepared_->checking.copy(key_.get(), EVP_PKEY_verify_init);
  const int result =
      EVP_PKEY_verify(context.get(), bytes_of(signature), signature.size(), bytes_of(digest), digest.size());
  ERR_clear_error();
  return result == 1;
}

PrivateKey PrivateKey::generate(int bits) {
  EVP_PKEY* pair = EVP_RSA_gen(bits);
  require(pair != nullptr, "make a key");
  return PrivateKey({pair, "the new key"});
}

PrivateKey PrivateKey::from_pem(std::string_view pem, std::string_view what) {
  return PrivateKey({read_pem(pem, PEM_read_bio_PrivateKey), what});
}

std::string PrivateKey::pem() const {
  return write_pem([this](BIO* bio) {
    return PEM_write_bio_PrivateKey(bio, pair_.key_.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string PrivateKey::sign(std::string_view digest) const {
  const auto context = pair_.prepared_->signing.copy(pair_.key_.get(), EVP_PKEY_sign_init);
  std::size_t size = EVP_PKEY_get_size(pair_.key_.get());
  std::string signature(size, '\0');
  require(EVP_PKEY_sign(context.get(), buffer_of(signature), &size, bytes_of(digest), digest.size()) == 1,
          "sign");
  signature.resize(size);
  return signature;
}

}  // namespace pleat::crypto
