// What a judged result changes in the database.
#pragma once

#include <string>
#include <vector>

#include "pleat/contracts/unitfile/result.h"
#include "pleat/server/database/database.h"

namespace pleat::server {

inline constexpr const char* kBannedReason = "the lab has banned this host";
inline constexpr const char* kInvalidatedReason =
    "the lab has invalidated the result that this unit was built on";

/// What came of looking at an upload.
struct Finding {
  bool sound = true;
  /// Why the unit failed, or the upload is unsound.
  std::string reason;
  /// Its files in the store, if they are of use.
  std::string key;
  /// The core's claims.
  unitfile::ResultSummary summary;
  /// It holds the whole unit. So may a hand-back, if the core had made the last step.
  bool finished = false;
  /// In atoms times steps a second; 0 if unknown.
  double speed = 0;
  /// It is unsound for a reason that says nothing about the unit.
  bool hosts_fault = false;
};

/// A result that is to be judged. `attempt.offer` says what it is, even if it came in one piece.
struct Submission {
  Attempt attempt;
  Unit unit;
  WallTime now;

  protocol::Results results() const { return {attempt.offer.status, attempt.offer.sha256}; }
  protocol::Receipt receipt(protocol::Verdict verdict, std::string reason) const {
    return {attempt.id, attempt.offer.sha256, now, verdict, 0, std::move(reason)};
  }
};

/// A result that a verdict has shown to be wrong.
struct Refutation {
  std::string result_key;
  std::int64_t project = 0;
  int run = 0;
  int clone = 0;
  int gen = 0;
  std::string reason;
  /// Two hosts say so, and its maker loses the credit.
  bool is_confirmed = false;
};

struct Settled {
  protocol::Receipt receipt;
  /// Payloads that nothing refers to any more.
  std::vector<std::string> unused_keys;
  /// To be invalidated, which takes a transaction of its own.
  std::optional<Refutation> refuted;
};

/// Locks the attempt and its unit in one durable transaction, and has `apply` fill in what was settled. It is
/// not called for an upload that has had its verdict, whose host is banned or whose unit has been
/// invalidated.
Settled settle_with(Database& database, const Submission& submission,
                    const std::function<void(Holding, Settled&)>& apply);
/// That of a unit, and not of a spot check.
Settled settle(Database& database, const Submission& submission, const Finding& finding);

}  // namespace pleat::server
