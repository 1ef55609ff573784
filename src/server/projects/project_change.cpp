#include "pleat/server/projects/project_change.h"

#include <algorithm>

#include "pleat/base/command_line.h"
#include "pleat/base/crypto/hash.h"

namespace pleat::server {
namespace {

constexpr std::int64_t kDay = 86400;
constexpr std::int64_t kMostCount = 1'000'000;

template <typename Number>
void set_number(Number& member, const char* name, std::optional<std::int64_t> value, std::int64_t least,
                std::int64_t most) {
  if (value) {
    member = static_cast<Number>(whole_number(name, std::to_string(*value), least, most));
  }
}

void set_text(std::string& member, const char* name, const std::optional<std::string>& value,
              std::size_t longest) {
  if (value && value->size() > longest) {
    throw UsageError("{} is longer than the limit of {} bytes", name, longest);
  }
  member = value ? printable(join(split(*value), " "), 4 * longest) : member;
}

}  // namespace

Project changed(Project project, const ProjectChange& change) {
  Requirements& needs = project.needs;
  set_number(project.clones, "--clones", change.clones, 1, kMostCount);
  set_number(project.gens, "--gens", change.gens, 1, kMostCount);
  set_number(project.timeout, "--timeout", change.timeout_s, 1, 1000 * kDay);
  set_number(project.deadline, "--deadline", change.deadline_s, 1, 3650 * kDay);
  set_number(project.credit, "--credit", change.credit, 0, INT32_MAX);
  set_number(project.max_failures, "--max-failures", change.max_failures, 1, kMostCount);
  set_number(project.weight, "--weight", change.weight, 1, kMostCount);
  set_number(project.spot_check_percent, "--spot-checks", change.spot_check_percent, 0, 100);
  set_number(needs.memory_mib, "--min-memory", change.memory_mib, 0, INT32_MAX);
  set_number(needs.gpu_memory_mib, "--min-gpu-memory", change.gpu_memory_mib, 0, INT32_MAX);
  set_text(project.title, "--title", change.title, 100);
  set_text(project.description, "--description", change.description, 1000);
  set_text(project.cause, "--cause", change.cause, 40);
  project.cause = to_lower(project.cause);
  project.key = change.key.value_or(project.key);
  project.beta = change.beta.value_or(project.beta);
  project.share_gpu = change.share_gpu.value_or(project.share_gpu);
  project.state = change.state.value_or(project.state);
  needs.precision = change.precision.value_or(needs.precision);
  needs.platforms = change.platforms.value_or(needs.platforms);
  for (std::string& name : needs.platforms) {
    name = one_of("--platforms", name, {"CUDA", "HIP", "OpenCL", "CPU"});
  }
  if (project.deadline < project.timeout) {
    throw UsageError("the deadline ({} s) must not be shorter than the timeout ({} s)",
                     project.deadline.count(), project.timeout.count());
  }
  return project;
}

Project new_project(std::int64_t id, const ProjectChange& terms) {
  const std::int64_t timeout = std::min(kDay, terms.deadline_s.value_or(kDay));
  const std::int64_t deadline = 3 * std::clamp(terms.timeout_s.value_or(kDay), kDay, 1000 * kDay);
  return changed({.id = id,
                  .timeout = std::chrono::seconds(timeout),
                  .deadline = std::chrono::seconds(deadline),
                  .credit = 1000,
                  .max_failures = 3,
                  .salt = crypto::random_bytes(16)},
                 terms);
}

}  // namespace pleat::server
