#include "result_check.h"

#include <algorithm>

#include "pleat/base/text.h"

#include "formats/result_tables.h"
#include "output_check.h"
#include "storage/checksums.h"

namespace pleat::server {
namespace {

void check_identity(const unitfile::ResultSummary& summary, unitfile::CoreStatus status,
                    const Expectation& expected) {
  const unitfile::Coordinates& claimed = summary.coordinates;
  if (claimed != expected.coordinates) {
    throw Error("the result is of another unit: project {} (run {}, clone {}, gen {})", claimed.project,
                claimed.run, claimed.clone, claimed.gen);
  }
  if (summary.status != status) {
    throw Error("the result's own status differs from that of its upload");
  }
}

void require_allowed(const Stretch& stretch, const Expectation& expected) {
  const Recipe& terms = expected.recipe;
  const bool on_host = stretch.platform == "CPU" || stretch.platform == "Reference";
  if (!terms.platforms.empty() &&
      std::ranges::count(terms.platforms, on_host ? "CPU" : stretch.platform) == 0) {
    throw NotAllowed("steps up to {} were made on {}, but the project allows only {}", stretch.last_step,
                     printable(stretch.platform, 20), join(terms.platforms, " or "));
  }
  // A CPU has nothing better than mixed, and gets a unit that asks for more only if the project lets it. The
  // project's precision is that of its most demanding run, and binds no run that asks for less.
  const Precision asked = kPrecisionNames.parse(expected.settings.precision);
  const Precision needed = on_host ? std::min(asked, std::max(terms.precision, Precision::kMixed)) : asked;
  if (kPrecisionNames.find(stretch.precision).value_or(Precision::kSingle) < needed) {
    throw NotAllowed("steps up to {} were made in {} precision, but the project needs {}", stretch.last_step,
                     printable(stretch.precision, 20), kPrecisionNames.of(needed));
  }
}

/// The steps that came with the unit were judged when they were handed back.
void check_means(const Outputs& outputs, const unitfile::ResultSummary& summary,
                 const Expectation& expected) {
  std::vector<Stretch> stretches;
  // A core that names its kernels also keeps the table.
  if (outputs.find(unitfile::kStretchesFile) != nullptr ||
      (summary.status == unitfile::CoreStatus::kFinished && !summary.kernels.empty())) {
    stretches = read_stretches(outputs.required(unitfile::kStretchesFile), summary.step);
  }
  stretches.push_back(
      {.last_step = summary.step, .platform = summary.platform, .precision = summary.precision});
  for (const Stretch& stretch : stretches) {
    if (stretch.last_step > expected.recipe.resume_step) {
      require_allowed(stretch, expected);
    }
  }
}

/// The state at the summary's step, and all that was recorded on the way there.
void check_progress(const unitfile::OpenedResult& result, const std::string& state_name,
                    const std::string& folder, const Expectation& expected) {
  const std::int64_t step = result.summary.step;
  const std::int64_t atoms = std::ssize(expected.physics.mechanics.masses);
  const archive::Member& state_file = Outputs{result.files, ""}.required(state_name);
  const Outputs outputs{result.files, folder};

  OutputCheck output_check(outputs, expected.settings, atoms, step);
  const StateSurvey state =
      survey_state(state_file, expected.physics.mechanics, unitfile::Values::kWholeAndFinite,
                   [&](std::int64_t atom, const Vec3& position) { output_check.see(atom, position); });
  if (state.positions != atoms || state.velocities != atoms) {
    throw Error("{} has {} positions and {} velocities, but the system has {} atoms", state_name,
                state.positions, state.velocities, atoms);
  }
  if (state.step != step) {
    throw Error("{} is at step {} instead of {}", state_name, state.step.value_or(0), step);
  }
  Timeline timeline;
  try {
    timeline = check_physics(state, step, expected.physics, expected.origin);
  } catch (const Error& error) {
    throw Error("{} {}", state_name, error.what());
  }
  output_check.finish(state.head.box, timeline);
  check_means(outputs, result.summary, expected);
}

}  // namespace

void check_names(const unitfile::OpenedResult& result) {
  // What a plain tar, and so a bucket, can hold.
  constexpr std::size_t kLongestName = 100;
  // Each takes a descriptor when the result is packed again.
  constexpr std::size_t kMostFiles = 200;
  if (result.files.size() > kMostFiles) {
    throw Error("the result holds more than the limit of {} files", kMostFiles);
  }
  for (const archive::Member& file : result.files) {
    if (file.path.size() > kLongestName) {
      throw Error("the result holds a file whose name is too long: over {} bytes", kLongestName);
    }
    if (printable(file.path) != file.path || *fs::path(file.path).begin() == kChecksumsFile) {
      throw Error("the result holds a file named '{}', which cannot be stored", printable(file.path));
    }
  }
}

void check_finished(const unitfile::OpenedResult& result, const Expectation& expected) {
  check_identity(result.summary, unitfile::CoreStatus::kFinished, expected);
  if (result.summary.step != expected.settings.steps) {
    throw Error("the result ends at step {} instead of {}", result.summary.step, expected.settings.steps);
  }
  check_progress(result, Outputs{result.files, ""}.final_state().path, "", expected);
}

void check_handed_back(const unitfile::OpenedResult& result, const Expectation& expected) {
  const unitfile::ResultSummary& summary = result.summary;
  check_identity(summary, unitfile::CoreStatus::kHandedBack, expected);
  if (summary.step < 0 || summary.step >= expected.settings.steps) {
    throw Error("the checkpoint is at step {}, which is not inside a unit of {} steps", summary.step,
                expected.settings.steps);
  }
  if (summary.step > 0) {
    check_progress(result, unitfile::kResumeStateFile, fmt::format("{}/", unitfile::kResumeFolder), expected);
  }
}

}  // namespace pleat::server
