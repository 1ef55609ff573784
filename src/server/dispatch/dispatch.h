// Gives out work: the assignment server's and the work server's decisions.
#pragma once

#include "pleat/server/cores/cores.h"

#include "claims.h"

namespace pleat::server {

struct Issued {
  protocol::Exchange exchange;
  Attempt attempt;
};

/// Where a request comes from, and how many units may be out there at once. 0 means no limit.
struct Claimant {
  /// As net::network_of() gives it.
  std::string address;
  std::int64_t units_per_host = 0;
  std::int64_t units_per_address = 0;
};

class Dispatcher {
 public:
  Dispatcher(Database& database, const PayloadStore& store, RunCache& runs, UnitPacker& packer)
      : database_(database), store_(store), runs_(runs), packer_(packer) {}

  /// Picks a project and a core for a verified request. Commits nothing.
  protocol::Exchange assign(const protocol::Exchange& request, const Claimant& claimant,
                            const ServerKeys& keys, WallTime now);
  /// Commits a unit to the client and builds its payload. A repeat gets the same one, from any server.
  Issued issue(const protocol::Exchange& assigned, const Claimant& claimant, const ServerKeys& keys,
               WallTime now);

 private:
  void require_room(const std::string& client_id, const Claimant& claimant, WallTime now);

  Database& database_;
  const PayloadStore& store_;
  RunCache& runs_;
  UnitPacker& packer_;
  OfferedCatalog offered_;
};

}  // namespace pleat::server
