// Looks at an upload, and keeps the server's own troubles apart from the result's.
#include "examination.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/log.h"
#include "pleat/contracts/coreapi/launch.h"

#include "dispatch/attempts.h"
#include "result_check.h"
#include "state_survey.h"

namespace pleat::server {
namespace {

/// Runs `check` and returns what it found wrong with the result. This machine's own faults pass through.
std::optional<Finding> fault_in(const std::function<void()>& check) {
  try {
    check();
  } catch (const SystemError&) {
    throw;
  } catch (const NotAllowed& error) {
    return Finding{.sound = false, .reason = error.what(), .hosts_fault = true};
  } catch (const Error& error) {
    return Finding{.sound = false, .reason = error.what()};
  }
  return std::nullopt;
}

/// A result is not held up, and still less blamed, because the one before it has been lost.
std::optional<Origin> origin_of(const PayloadStore& store, const Unit& unit, const RunPhysics& physics) {
  if (unit.start_key.empty()) {
    return physics.origin;
  }
  try {
    return read_origin(store.fetch_final_state(unit.start_key), physics.mechanics);
  } catch (const Error& error) {
    if (const auto* system = dynamic_cast<const SystemError*>(&error);
        system != nullptr && system->code() != ENOENT) {
      throw;
    }
    log::error("The result of {} is judged without its first state: {}", describe(unit), error.what());
    return std::nullopt;
  }
}

std::optional<Finding> fault_in_steps(RunCache& runs, const PayloadStore& store, const Submission& submission,
                                      const RunFacts& facts, const unitfile::OpenedResult& result,
                                      bool finished) {
  const std::shared_ptr<const RunPhysics> physics = runs.physics(facts);
  const Expectation expected{coordinates_of(submission.unit), facts.settings, *physics,
                             origin_of(store, submission.unit, *physics), submission.attempt.recipe};
  return fault_in([&] { finished ? check_finished(result, expected) : check_handed_back(result, expected); });
}

double speed_in(const unitfile::ResultSummary& summary, const RunFacts& facts) {
  constexpr double kPsPerNs = 1000;
  constexpr double kSecondsPerDay = 86400;
  const double speed =
      static_cast<double>(facts.run.atoms) * summary.ns_per_day * kPsPerNs / facts.step_ps / kSecondsPerDay;
  return speed > 1e-9 && speed < 1e18 ? speed : 0;
}

/// A repeat after a crash finds its own files, and no other upload's.
std::string result_key_of(const Submission& submission) {
  const Unit& unit = submission.unit;
  const Offer& offer = submission.attempt.offer;
  return fmt::format("results/{}/run{}/clone{}/gen{}-{}-{}", unit.project, unit.run, unit.clone, unit.gen,
                     protocol::kResultStatusNames.of(offer.status),
                     to_hex(crypto::sha256(submission.attempt.id + offer.sha256).substr(0, 8)));
}

}  // namespace

Finding examine(RunCache& runs, const PayloadStore& store, const Submission& submission,
                const Content& payload) {
  const protocol::ResultStatus status = submission.attempt.offer.status;
  const bool failed = status == protocol::ResultStatus::kFailed;
  const std::shared_ptr<const RunFacts> facts = runs.facts(submission.unit.project, submission.unit.run);
  unitfile::OpenedResult result;
  const unitfile::ResultSummary& summary = result.summary;
  std::optional<Finding> fault = fault_in([&] {
    result = unitfile::open_result(payload);
    check_names(result);
  });
  const bool finished =
      status == protocol::ResultStatus::kOk || (!failed && summary.status == unitfile::CoreStatus::kFinished);
  if (!fault && !failed) {
    fault = fault_in_steps(runs, store, submission, *facts, result, finished);
  }
  if (fault && !failed) {
    return *fault;
  }
  if (fault) {
    result.files = {{coreapi::kResultFile, payload}};
  }
  const std::string key = result_key_of(submission);
  store.put_files(key, result.files);
  return {true,     summary.reason.empty() ? "the core gave no reason" : summary.reason,
          key,      summary,
          finished, speed_in(summary, *facts)};
}

}  // namespace pleat::server
