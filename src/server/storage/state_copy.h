// Copies a database and the payloads that it names.
#pragma once

#include <cstdint>
#include <string>

#include "pleat/server/storage/site.h"

namespace pleat::server {

struct Destination {
  /// What Database takes.
  std::string location;
  const PayloadStore& store;
  std::string store_url;
};

/// What to do about a payload of which neither side has a whole copy. One such must not stop a lab's backups,
/// nor keep it from restoring all the others.
enum class Flaws { kReport, kRefuse };

/// Returns how many it reported. A damaged payload at the destination is replaced by a whole one.
std::int64_t copy_state(Database& database, const PayloadStore& store, const Destination& to, Flaws flaws,
                        const Report& report);

/// Unlike fs::copy(), does not pass on a backup's write protection.
void copy_writable(const fs::path& from, const fs::path& to);

}  // namespace pleat::server
