// As much of a result as a client has uploaded. Each request of an upload may reach a different server.
#pragma once

#include "pleat/server/database/queries.h"
#include "pleat/server/storage/payload_store.h"

namespace pleat::server {

class Uploads {
 public:
  Uploads(AttemptTables& attempts, UploadPartTable& parts, const PayloadStore& store)
      : attempts_(attempts), parts_(parts), store_(store) {}

  /// This server's copy of the upload.
  fs::path file(const Attempt& attempt);
  /// Starts the upload if there is none, and returns how many bytes any server can go on from. If that is all
  /// of them, they are in file().
  std::uint64_t open(const Attempt& attempt);
  /// Adds what `bytes`, which start at `offset`, hold beyond the upload's end. So a stale connection that
  /// writes beside a new one does no harm, and a whole upload never changes. Returns how many bytes it now
  /// holds; nothing if it was not offered or holds fewer than `offset`.
  std::optional<std::uint64_t> extend(const Attempt& attempt, std::uint64_t offset, Source& bytes);
  void discard(const Attempt& attempt);
  /// Discards those of attempts that have ended.
  void sweep(WallTime now);

 private:
  void discard_part(const UploadPart& part);

  AttemptTables& attempts_;
  UploadPartTable& parts_;
  const PayloadStore& store_;
};

}  // namespace pleat::server
