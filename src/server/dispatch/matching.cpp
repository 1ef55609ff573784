#include "matching.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "pleat/base/big_endian.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

using coreapi::Misfit;

/// After this a slot is tried afresh, so that one slow unit, or an old card, does not shut it out for good.
constexpr std::chrono::days kSpeedLife{7};
constexpr double kLongestEstimateSeconds = 1e9;

bool allows(const Requirements& needs, std::string_view platform) {
  return needs.platforms.empty() || std::ranges::count(needs.platforms, platform) > 0;
}

/// Takes away the APIs that the project does not allow, and says why if the card is then of no use.
std::optional<std::string> narrow_gpu(protocol::GpuOffer& gpu, const Requirements& needs) {
  for (const auto& [api, name] :
       {std::pair(&gpu.cuda, "CUDA"), std::pair(&gpu.hip, "HIP"), std::pair(&gpu.opencl, "OpenCL")}) {
    if (!allows(needs, name)) {
      api->reset();
    }
  }
  if (!needs.platforms.empty() && !gpu.cuda && !gpu.hip && !gpu.opencl) {
    return "needs the platform " + join(needs.platforms, " or ");
  }
  // Both precisions use 64-bit numbers.
  if (needs.precision != Precision::kSingle && !has_double_precision(gpu)) {
    return fmt::format("needs a card with 64-bit arithmetic for {} precision",
                       kPrecisionNames.of(needs.precision));
  }
  if (const std::uint64_t mib = gpu.memory_bytes / limits::kMiB; std::cmp_less(mib, needs.gpu_memory_mib)) {
    return fmt::format("needs {} MiB of GPU memory, and this card {}", needs.gpu_memory_mib,
                       mib == 0 ? "does not say what it has" : fmt::format("has {} MiB", mib));
  }
  return std::nullopt;
}

std::optional<std::string> cpu_misfit(const Requirements& needs) {
  if (!allows(needs, "CPU")) {
    return "needs the platform " + join(needs.platforms, " or ");
  }
  if (needs.precision == Precision::kDouble) {
    return "needs a GPU for double precision";
  }
  if (needs.gpu_memory_mib > 0) {
    return fmt::format("needs a GPU with {} MiB of memory", needs.gpu_memory_mib);
  }
  return std::nullopt;
}

}  // namespace

bool has_double_precision(const protocol::GpuOffer& gpu) {
  return gpu.double_precision.value_or(gpu.kind == "nvidia" || gpu.kind == "amd");
}

std::optional<std::string> platform_misfit(const Requirements& needs, std::string_view platform) {
  if (platform == "CPU" || platform == "Reference") {
    return cpu_misfit(needs);
  }
  return allows(needs, platform) ? std::nullopt
                                 : std::optional("needs the platform " + join(needs.platforms, " or "));
}

std::uint64_t hash_to_number(std::string_view text) {
  const std::string digest = crypto::sha256(text);
  return std::uint64_t{read_big_endian(digest, 0)} << 32 | read_big_endian(digest, 4);
}

Duration rest_after(int streak) {
  if (streak < kFailingStreak) {
    return {};
  }
  return std::min<Duration>(std::chrono::minutes(1 << std::min(streak - kFailingStreak, 20)),
                            std::chrono::hours(6));
}

std::vector<const Project*> rank_projects(const std::vector<Project>& projects,
                                          const protocol::Request& request, std::string_view lot) {
  const std::string cause = to_lower(request.cause);
  std::vector<std::tuple<bool, bool, double, const Project*>> ranked;
  for (const Project& project : projects) {
    if (project.state != ProjectState::kActive || (project.beta && !request.beta) ||
        (project.key != 0 && project.key != request.project_key)) {
      continue;
    }
    // Of exponential waits, each is the shortest with a chance in proportion to its rate.
    const double uniform =
        std::ldexp(static_cast<double>(hash_to_number(fmt::format("{} {}", lot, project.id))) + 1, -64);
    ranked.emplace_back(project.key == 0, project.cause.empty() || project.cause != cause,
                        -std::log(uniform) / project.weight, &project);
  }
  std::ranges::sort(ranked);
  std::vector<const Project*> order;
  order.reserve(ranked.size());
  for (const auto& entry : ranked) {
    order.push_back(std::get<const Project*>(entry));
  }
  return order;
}

std::variant<CoreChoice, Misfit> fit_project(const Project& project, const std::vector<CoreRecord>& cores,
                                             const protocol::Request& request) {
  const auto misfit = [&](const std::string& reason) {
    return Misfit{fmt::format("project {} {}", project.id, reason),
                  "Wait for a project that suits this machine, or fold on another"};
  };
  const Requirements& needs = project.needs;
  if (const std::uint64_t mib = request.memory_bytes / limits::kMiB; std::cmp_less(mib, needs.memory_mib)) {
    return misfit(fmt::format("needs {} MiB of memory, and this machine has {} MiB", needs.memory_mib, mib));
  }
  protocol::Request narrowed = request;
  narrowed.gpus.clear();
  std::optional<std::string> first_reason;
  for (protocol::GpuOffer gpu : request.gpus) {
    if (const std::optional<std::string> reason = narrow_gpu(gpu, needs)) {
      first_reason = first_reason.value_or(*reason);
    } else {
      narrowed.gpus.push_back(std::move(gpu));
    }
  }
  if (const std::optional<std::string> reason = cpu_misfit(needs); reason && request.cpu.count > 0) {
    first_reason = first_reason.value_or(*reason);
    narrowed.cpu.count = 0;
  }
  if (first_reason && narrowed.gpus.empty() && narrowed.cpu.count == 0) {
    return misfit(*first_reason);
  }
  std::vector<CoreRecord> able = cores_with(needs.features, cores);
  const auto runs_there = [&](const CoreRecord& core) { return runs_on(core, request.os_type); };
  if (std::ranges::none_of(able, runs_there) && std::ranges::any_of(cores, runs_there)) {
    return Misfit{
        fmt::format("project {} needs a core that has {}", project.id, join(needs.features, " and ")),
        "Ask the lab to publish a newer core"};
  }
  std::variant<CoreChoice, Misfit> best = choose_core(able, narrowed);
  const auto* choice = std::get_if<CoreChoice>(&best);
  const std::string unread = choice != nullptr ? unread_by(choice->core, needs) : "";
  if (unread.empty()) {
    return best;
  }
  std::erase_if(able, [&](const CoreRecord& core) { return !unread_by(core, needs).empty(); });
  if (best = choose_core(able, narrowed); std::holds_alternative<CoreChoice>(best)) {
    return best;
  }
  return Misfit{fmt::format("project {} uses {}, which the lab's core for {} cannot read", project.id, unread,
                            coreapi::os_name(request.os_type)),
                "Wait for another project, or ask the lab for a newer core"};
}

std::string device_name(const std::optional<std::string>& gpu, int cpus) {
  return gpu ? printable(*gpu, 60) : fmt::format("cpu:{}", cpus);
}

std::optional<std::chrono::seconds> estimate_time(const std::vector<Contribution>& history,
                                                  std::int64_t project, double work, int usage_percent,
                                                  WallTime now) {
  const auto merit = [&](const Contribution& entry) {
    return std::tuple(entry.project == project, entry.project == project ? entry.time : WallTime(),
                      entry.speed);
  };
  const Contribution* best = nullptr;
  for (const Contribution& entry : history) {
    if (entry.speed > 0 && now < entry.time + kSpeedLife &&
        (best == nullptr || merit(entry) > merit(*best))) {
      best = &entry;
    }
  }
  if (best == nullptr) {
    return std::nullopt;
  }
  const double seconds = work / (best->speed * usage_percent / 100);
  return std::chrono::seconds(std::llround(std::clamp(seconds, 1.0, kLongestEstimateSeconds)));
}

}  // namespace pleat::server
