// What counts for and against a host.
#pragma once

#include <string>

#include "pleat/server/database/database.h"

namespace pleat::server {

// These two are for a transaction, and lock the host.

/// For a failure of its own.
void add_strike(HostTables& hosts, const std::string& client_id, WallTime now);
/// For an attempt that has brought no work.
void add_dump(HostTables& hosts, const Attempt& attempt, WallTime now);

bool is_banned(HostTables& hosts, const std::string& client_id);
/// A ban also puts back the units that it holds, and drops its doubts of others' results. Returns how many
/// units it held.
int set_banned(Database& database, const std::string& client_id, bool banned);

/// Puts back the chosen ones of the units that it holds, as if their deadlines had passed, and returns them.
/// Nobody is blamed, and its result still counts if it comes first.
std::vector<Unit> release_units(Database& database, const std::string& client_id, WallTime now,
                                const std::function<bool(const Unit&)>& is_chosen);

/// By the beginning of its id, in hexadecimal. Throws unless exactly one host has that.
Host find_host(HostTables& hosts, std::string_view id);

}  // namespace pleat::server
