// Ownership and errors for OpenSSL's objects.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <openssl/bio.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "pleat/base/error.h"

namespace pleat::crypto {

template <typename Object>
std::unique_ptr<Object, void (*)(Object*)> own(Object* object, void (*release)(Object*)) {
  return {object, release};
}

/// For calls that fail only when OpenSSL itself is in trouble.
inline void require(bool succeeded, std::string_view action) {
  if (!succeeded) {
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    throw Error("OpenSSL cannot {}: {}", action, reason != nullptr ? reason : "no reason given");
  }
}

inline const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

inline unsigned char* buffer_of(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

/// Returns what one of the PEM_read_bio functions finds in `pem`, or null.
template <typename Object>
Object* read_pem(std::string_view pem,
                 Object* (*read)(BIO*, Object**, int (*)(char*, int, int, void*), void*)) {
  const auto bio = own(BIO_new_mem_buf(bytes_of(pem), static_cast<int>(pem.size())), BIO_free_all);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Object* object = bio ? read(bio.get(), nullptr, no_password, nullptr) : nullptr;
  ERR_clear_error();
  return object;
}

template <typename Write>
std::string write_pem(Write write) {
  const auto bio = own(BIO_new(BIO_s_mem()), BIO_free_all);
  require(bio && write(bio.get()) == 1, "write PEM text");
  char* text = nullptr;
  const std::size_t size = BIO_get_mem_data(bio.get(), &text);
  return {text, size};
}

}  // namespace pleat::crypto
