// Output files that can be cut back to what they held at a checkpoint.
#pragma once

#include <string>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/files.h"

#include "checkpoint/checkpoint.h"

namespace pleat::core {

/// Whether the file in `folder` still begins with the bytes that were marked.
bool still_holds(const fs::path& folder, const OutputMark& mark);

/// Appends to a file, and keeps the digest of all that it holds.
class TrackedFile : public Sink {
 public:
  explicit TrackedFile(const fs::path& path);

  void write(std::string_view bytes) override;
  bool empty() const { return length_ == 0; }
  /// Makes the file durable and says how far it has come.
  OutputMark mark();

 private:
  OutputFile file_;
  crypto::Sha256 hash_;
  std::uint64_t length_ = 0;
  bool synced_ = false;
};

}  // namespace pleat::core
