// Makes the bytes that a client downloads. Any server can make them again from the attempt's recipe.
#pragma once

#include "pleat/contracts/unitfile/unit.h"
#include "pleat/server/database/database.h"
#include "pleat/server/dispatch/payload_cache.h"
#include "pleat/server/storage/keyring.h"
#include "pleat/server/storage/run_cache.h"

namespace pleat::server {

class UnitPacker {
 public:
  UnitPacker(Database& database, const PayloadStore& store, RunCache& runs)
      : database_(database), store_(store), runs_(runs) {}

  /// Packs and signs the unit, and fills in the attempt's recipe, hash and size. False if the attempt has a
  /// hash already, and the unit comes out with another.
  bool pack(const Unit& unit, const ServerKeys& keys, Attempt& attempt);
  /// Packs it again if this server does not have it. Nothing if the checkpoint that it held has been
  /// replaced.
  std::optional<Content> open(const Attempt& attempt);
  void discard(const Attempt& attempt);
  void discard_all() { cache_.clear(); }
  /// Spares the bucket a request, if this server also packs the next generation.
  void keep_final_state(const std::string& key, const std::vector<archive::Member>& files);

 private:
  /// Nothing for the first generation.
  std::optional<Content> take_start_state(const Unit& unit);
  /// Nothing where pack() gives false.
  std::optional<Content> write(const Unit& unit, Attempt& attempt,
                               const std::function<unitfile::Seal(std::string_view)>& seal);
  /// Makes sure that the database has the work server's certificates, and returns their id there.
  std::string register_signer(const ServerKeys& keys);

  Database& database_;
  const PayloadStore& store_;
  RunCache& runs_;
  /// Packed units by attempt, and with a bucket the latest final states by key.
  PayloadCache cache_;
  std::mutex mutex_;
  std::string signer_;
};

}  // namespace pleat::server
