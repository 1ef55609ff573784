// SHA-256 and random bytes. Digests are 32 raw bytes; pleat/base/encoding.h turns them into text.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "pleat/base/stream.h"

struct evp_md_ctx_st;

namespace pleat::crypto {

class Sha256 : public Sink {
 public:
  Sha256();
  void write(std::string_view bytes) override;
  /// The digest of what was written so far. Writing may go on.
  std::string digest() const;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256(std::string_view bytes);
std::string sha256(Source& source);
std::string sha256_file(const std::filesystem::path& path);

std::string random_bytes(std::size_t count);

}  // namespace pleat::crypto
