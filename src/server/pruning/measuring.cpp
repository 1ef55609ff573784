#include "measuring.h"

#include "pleat/base/log.h"

namespace pleat::server {
namespace {

constexpr int kMeasuredAtOnce = 1000;
constexpr std::chrono::seconds kMeasuringTime{10};
/// A result is dated when it arrives, and is recorded only once it has been judged and stored.
constexpr std::chrono::hours kLongestJudging{1};

void record_sizes(Database& database, const PayloadStore& store, std::vector<StoredPayload> payloads) {
  if (payloads.empty()) {
    return;
  }
  for (StoredPayload& payload : payloads) {
    payload.bytes = store.size(payload.key);
  }
  // In one order, so that two servers that measure at once cannot deadlock.
  std::ranges::sort(payloads, {}, &StoredPayload::key);
  database.transaction([&] {
    for (const StoredPayload& payload : payloads) {
      database.storage.add(payload);
    }
  });
}

void measure_since(Database& database, const PayloadStore& store, std::int64_t project, WallTime since,
                   WallTime now, MonoTime deadline) {
  for (bool more = true; more;) {
    if (mono_now() >= deadline) {
      return;
    }
    const std::vector<StoredPayload> results =
        database.storage.unmeasured_results(project, since, kMeasuredAtOnce);
    record_sizes(database, store, results);
    more = std::ssize(results) == kMeasuredAtOnce;
    since = more ? results.back().time : since;
  }
  // Last, since they are dated now, and the next search for results begins at the latest date.
  std::vector<StoredPayload> inputs;
  for (std::string& key : database.storage.unmeasured_inputs(project)) {
    inputs.push_back({std::move(key), project, 0, now});
  }
  record_sizes(database, store, std::move(inputs));
}

}  // namespace

void measure_new_payloads(Database& database, const PayloadStore& store, WallTime now) {
  const MonoTime deadline = mono_now() + kMeasuringTime;
  try {
    const std::shared_ptr<const Catalog> catalog = database.catalog.current();
    for (const Project& project : catalog->projects) {
      measure_since(database, store, project.id,
                    database.storage.latest_measured(project.id, now) - kLongestJudging, now, deadline);
    }
  } catch (const std::exception& error) {
    log::warning("The projects' sizes may be out of date: {}", error.what());
  }
}

void measure_project(Database& database, const PayloadStore& store, std::int64_t project, WallTime now) {
  measure_since(database, store, project, WallTime(), now, MonoTime::max());
}

}  // namespace pleat::server
