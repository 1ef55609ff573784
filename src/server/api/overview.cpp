#include "overview.h"

#include <algorithm>

namespace pleat::server {
namespace {

/// Counting gets at most one part in this many of a thread's time.
constexpr int kReuseFactor = 50;
constexpr std::chrono::seconds kLeastReuse{1};
constexpr std::chrono::minutes kMostReuse{10};

}  // namespace

std::shared_ptr<const Overview> OverviewCache::get() {
  const std::lock_guard lock(mutex_);
  if (latest_ && mono_now() < stale_at_) {
    return latest_;
  }
  if (!database_) {
    database_ = std::make_unique<Database>(location_);
  }
  const MonoTime start = mono_now();
  const WallTime now = wall_now();
  const std::shared_ptr<const Catalog> catalog = database_->catalog.current();
  Overview overview{.time = now,
                    .url = catalog->site.addresses.url,
                    .fingerprint = keyring_.server_keys()->root.certificate().fingerprint(),
                    .certificates_end = keyring_.server_keys()->not_after,
                    .hosts = database_->credits.count_hosts_since(now - std::chrono::days(1)),
                    .users = rank_users(*database_),
                    .teams = rank_teams(*database_)};
  for (const Project& project : catalog->projects) {
    overview.projects.push_back(
        {project, database_->units.count(project.id, now),
         database_->units.count_done_between(project.id, now - std::chrono::hours(1), now + kClockSlack),
         database_->units.count_done_between(project.id, now - std::chrono::days(1), now + kClockSlack)});
    overview.health[project.id] =
        health_of(*database_, *keyring_.server_keys(), project, overview.projects.back().counts, now);
  }
  stale_at_ = mono_now() + std::clamp<Duration>(kReuseFactor * (mono_now() - start), kLeastReuse, kMostReuse);
  return latest_ = std::make_shared<const Overview>(std::move(overview));
}

}  // namespace pleat::server
