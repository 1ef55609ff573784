#include "pleat/base/crypto/hash.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include "pleat/base/files.h"

#include "openssl.h"

namespace pleat::crypto {

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1, "start a hash");
}

void Sha256::write(std::string_view bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "hash");
}

std::string Sha256::digest() const {
  const auto copy = own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string digest(32, '\0');
  require(copy && EVP_MD_CTX_copy_ex(copy.get(), context_.get()) == 1 &&
              EVP_DigestFinal_ex(copy.get(), buffer_of(digest), nullptr) == 1,
          "finish a hash");
  return digest;
}

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.write(bytes);
  return hash.digest();
}

std::string sha256(Source& source) {
  Sha256 hash;
  copy_stream(source, hash);
  return hash.digest();
}

std::string sha256_file(const std::filesystem::path& path) {
  InputFile file(path);
  return sha256(file);
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  require(RAND_bytes(buffer_of(bytes), static_cast<int>(count)) == 1, "draw random bytes");
  return bytes;
}

}  // namespace pleat::crypto
