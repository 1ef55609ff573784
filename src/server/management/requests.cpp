#include "requests.h"

#include <limits>

#include "pleat/base/command_line.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

constexpr int kMostOfAnything = 1'000'000;

std::optional<std::uint64_t> read_key(JsonMembers& body) {
  const Json* key = body.find("key");
  if (key != nullptr && !key->is_number_unsigned()) {
    body.refuse("key", "a whole number of up to 64 bits, or 0 for none");
  }
  return key != nullptr ? std::optional(key->get<std::uint64_t>()) : std::nullopt;
}

}  // namespace

void read_terms(JsonMembers& body, ProjectChange& change) {
  change.timeout_s = body.whole("timeout");
  change.deadline_s = body.whole("deadline");
  change.credit = body.whole("credit");
  change.max_failures = body.whole("max_failures");
  change.weight = body.whole("weight");
  change.spot_check_percent = body.whole("spot_checks");
  change.memory_mib = body.whole("min_memory");
  change.gpu_memory_mib = body.whole("min_gpu_memory");
  change.key = read_key(body);
  change.title = body.text("title");
  change.description = body.text("description");
  change.cause = body.text("cause");
  change.platforms = body.texts("platforms");
  change.beta = body.flag("beta");
  change.share_gpu = body.flag("share_gpu");
  if (const std::optional<std::string> name = body.text("precision")) {
    change.precision = kPrecisionNames.parse(one_of("--precision", *name, {"single", "mixed", "double"}));
  }
}

ProjectSpec read_run_options(JsonMembers& body, const GpuFinder& find_gpus) {
  ProjectSpec spec{.terms = {.clones = body.whole("clones"), .gens = body.whole("gens")},
                   .trial = {.find_gpus = find_gpus},
                   .priority = body.whole("priority", -kMostOfAnything, kMostOfAnything).value_or(0)};
  spec.start.temperature = body.real("temperature");
  spec.start.keep_velocities = body.flag("keep_velocities").value_or(false);
  if (const std::optional<std::string> word = body.text("saved_values")) {
    spec.start.saved_values = one_of("--saved-values", *word, {"keep", "drop"}) == "keep"
                                  ? unitfile::SavedValues::kKeep
                                  : unitfile::SavedValues::kDrop;
  }
  spec.trial.steps = body.whole("trial_steps", 0, std::numeric_limits<int>::max()).value_or(spec.trial.steps);
  if (const std::optional<std::string> name = body.text("trial_platform")) {
    spec.trial.platform = one_of("--trial-platform", *name, {"CUDA", "HIP", "OpenCL", "CPU", "Reference"});
  }
  return spec;
}

SteeringChange read_steering(JsonMembers& body) {
  return {body.whole("clones", 1, kMostOfAnything), body.whole("gens", 1, kMostOfAnything),
          body.whole("priority", -kMostOfAnything, kMostOfAnything), body.flag("stopped")};
}

}  // namespace pleat::server
