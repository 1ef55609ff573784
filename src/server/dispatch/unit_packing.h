// Makes the bytes that a client downloads. Any server can make them again from the attempt's recipe.
#pragma once

#include <deque>

#include "pleat/contracts/unitfile/unit.h"
#include "pleat/server/database/database.h"
#include "pleat/server/storage/keyring.h"
#include "pleat/server/storage/run_cache.h"

namespace pleat::server {

class UnitPacker {
 public:
  UnitPacker(Database& database, const PayloadStore& store, RunCache& runs)
      : database_(database), store_(store), runs_(runs) {}

  /// Packs and signs the unit, and fills in the attempt's recipe, hash and size. False if the attempt has a
  /// hash already, and the unit comes out with another.
  bool pack(const Unit& unit, const protocol::Signer& work, Attempt& attempt);
  /// The same for an attempt that has a hash, with the seal that the unit had.
  bool pack_with(const Unit& unit, const unitfile::Seal& seal, Attempt& attempt);
  /// Packs it again if this server does not have it. Nothing if the checkpoint that it held has been
  /// replaced.
  std::optional<Content> open(const Attempt& attempt);
  void discard(const Attempt& attempt);
  void discard_all();

 private:
  /// Nothing where pack() gives false.
  std::optional<Content> write(const Unit& unit, Attempt& attempt,
                               const std::function<unitfile::Seal(std::string_view)>& seal);
  void keep(const Attempt& attempt, const Content& packed);

  Database& database_;
  const PayloadStore& store_;
  RunCache& runs_;
  std::mutex mutex_;
  /// The latest units, oldest first, so that a download need not pack its unit a second time.
  std::deque<std::pair<std::string, Content>> packed_;
};

}  // namespace pleat::server
