// Whether a project is getting anywhere, and what it takes on disk.
#pragma once

#include "pleat/server/storage/site.h"

namespace pleat::server {

enum class Condition { kSound, kFailing, kStuck };
inline constexpr EnumNames<Condition, 3> kConditionNames{{"sound", "failing", "stuck"}};

struct ProjectHealth {
  Condition condition = Condition::kSound;
  /// Empty if it is sound.
  std::string reason;
  /// Of the latest failures, in their clients' words and without repeats.
  std::vector<std::string> causes;
  StorageUse storage;
};

/// A project that is paused, retired or finished is sound.
ProjectHealth health_of(Database& database, const ServerKeys& keys, const Project& project,
                        const UnitCounts& counts, WallTime now);

}  // namespace pleat::server
