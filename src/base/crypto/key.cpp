#include "pleat/base/crypto/key.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "pleat/base/crypto/hash.h"

#include "openssl.h"

namespace pleat::crypto {
namespace {

auto signature_context(EVP_PKEY* key, int (*start)(EVP_PKEY_CTX*)) {
  auto context = own(EVP_PKEY_CTX_new(key, nullptr), EVP_PKEY_CTX_free);
  require(context && start(context.get()) == 1 &&
              EVP_PKEY_CTX_set_rsa_padding(context.get(), RSA_PKCS1_PADDING) == 1 &&
              EVP_PKEY_CTX_set_signature_md(context.get(), EVP_sha256()) == 1,
          "prepare a signature");
  return context;
}

}  // namespace

PublicKey::PublicKey(EVP_PKEY* owned, std::string_view what) : key_(owned, EVP_PKEY_free) {
  if (owned == nullptr) {
    throw Error("{} is not a readable key in PEM form", what);
  }
  const int bits = EVP_PKEY_get_bits(owned);
  if (EVP_PKEY_get_base_id(owned) != EVP_PKEY_RSA || bits < 2048 || bits > 8192) {
    throw Error("{} is not an RSA key of 2048 to 8192 bits", what);
  }
}

PublicKey PublicKey::from_pem(std::string_view pem, std::string_view what) {
  return {read_pem(pem, PEM_read_bio_PUBKEY), what};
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
  const auto context = signature_context(key_.get(), EVP_PKEY_verify_init);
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
  const auto context = signature_context(pair_.key_.get(), EVP_PKEY_sign_init);
  std::size_t size = EVP_PKEY_get_size(pair_.key_.get());
  std::string signature(size, '\0');
  require(EVP_PKEY_sign(context.get(), buffer_of(signature), &size, bytes_of(digest), digest.size()) == 1,
          "sign");
  signature.resize(size);
  return signature;
}

}  // namespace pleat::crypto
