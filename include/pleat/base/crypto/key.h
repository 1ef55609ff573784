// RSA keys. Signatures are PKCS#1 v1.5 over a SHA-256 digest, as raw bytes. Keys are cheap to copy and
// thread-safe.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_pkey_st;

namespace pleat::crypto {

class PublicKey {
 public:
  /// Throws, naming `what`, unless the text holds an RSA key of 2048 to 8192 bits.
  static PublicKey from_pem(std::string_view pem, std::string_view what);

  /// SubjectPublicKeyInfo in 64-column lines.
  std::string pem() const;
  /// The SHA-256 of the modulus, which identifies a client.
  std::string id() const;
  bool verifies(std::string_view digest, std::string_view signature) const;

 private:
  friend class PrivateKey;
  friend class Certificate;
  PublicKey(evp_pkey_st* owned, std::string_view what);

  std::shared_ptr<evp_pkey_st> key_;
};

class PrivateKey {
 public:
  static PrivateKey generate(int bits);
  static PrivateKey from_pem(std::string_view pem, std::string_view what);

  std::string pem() const;
  const PublicKey& public_key() const { return pair_; }
  /// public_key().pem(), which OpenSSL is slow to write.
  std::string sign(std::string_view digest) const;

 private:
  friend class Certificate;
  explicit PrivateKey(PublicKey pair) : pair_(std::move(pair)) {}

  /// OpenSSL holds both halves in one object.
  PublicKey pair_;
};

}  // namespace pleat::crypto
