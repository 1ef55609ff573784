// Gives out work: the assignment server's and the work server's decisions.
#pragma once

#include "claims.h"

namespace pleat::server {

struct Issued {
  protocol::Exchange exchange;
  Attempt attempt;
};

class Dispatcher {
 public:
  /// `units_per_host` is how many one host may have at once; 0 for no limit.
  Dispatcher(Database& database, const PayloadStore& store, RunCache& runs, UnitPacker& packer,
             std::int64_t units_per_host)
      : database_(database), store_(store), runs_(runs), packer_(packer), units_per_host_(units_per_host) {}

  /// Picks a project and a core for a verified request. Commits nothing.
  protocol::Exchange assign(const protocol::Exchange& request, const ServerKeys& keys, WallTime now);
  /// Commits a unit to the client and builds its payload. A repeat gets the same one, from any server.
  Issued issue(const protocol::Exchange& assigned, const ServerKeys& keys, WallTime now);

 private:
  void require_room(const std::string& client_id, WallTime now);

  Database& database_;
  const PayloadStore& store_;
  RunCache& runs_;
  UnitPacker& packer_;
  std::int64_t units_per_host_;
};

}  // namespace pleat::server
