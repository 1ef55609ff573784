// As much of a result as a client has uploaded. Each request of an upload may reach a different server.
#pragma once

#include "pleat/server/database/upkeep.h"
#include "pleat/server/storage/payload_store.h"

namespace pleat::server {

/// Where an upload comes from, and how many bytes may be unfinished there at once. 0 means no limit.
struct Uploader {
  /// As net::network_of() gives it.
  std::string address;
  std::uint64_t bytes_per_host = 0;
  std::uint64_t bytes_per_address = 0;
};

/// Says which limit an upload would pass, and throws Unavailable.
[[noreturn]] void refuse_upload(std::string_view holder, std::uint64_t limit);

/// Adds to an upload what the bytes hold beyond its end. So a stale connection that writes beside a new one
/// does no harm, and a whole upload never changes.
class UploadWriter {
 public:
  virtual ~UploadWriter() = default;

  /// False if the bytes went past the size that was offered.
  virtual bool write(std::string_view bytes) = 0;
  /// Also for a connection that was cut. Returns how many bytes the upload now holds.
  virtual std::uint64_t close() = 0;
};

class Uploads {
 public:
  Uploads(AttemptTables& attempts, UploadPartTable& parts, ReservationTable& reservations,
          const PayloadStore& store)
      : attempts_(attempts), parts_(parts), reservations_(reservations), store_(store) {}

  /// Makes room for the attempt's offer, or throws Unavailable.
  void reserve(const Attempt& attempt, const Uploader& uploader);
  /// This server's copy of the upload.
  fs::path file(const Attempt& attempt);
  /// Starts the upload if there is none, and returns how many bytes any server can go on from. If that is all
  /// of them, they are in file().
  std::uint64_t open(const Attempt& attempt);
  /// For the bytes from `offset` on. Null if the upload was not offered, or holds fewer than that.
  std::unique_ptr<UploadWriter> extend(const Attempt& attempt, std::uint64_t offset);
  void discard(const Attempt& attempt);
  /// Discards those of attempts that have ended.
  void sweep(WallTime now);

 private:
  void discard_part(const UploadPart& part);

  AttemptTables& attempts_;
  UploadPartTable& parts_;
  ReservationTable& reservations_;
  const PayloadStore& store_;
};

}  // namespace pleat::server
