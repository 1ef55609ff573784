// Which projects suit a client, and in which order they are tried. Nothing here reads the database.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pleat/server/cores/cores.h"

namespace pleat::server {

/// A host rests once it has this many strikes.
inline constexpr int kFailingStreak = 3;
/// The most that a quick return multiplies the credit by.
inline constexpr int kMaxBonus = 5;

/// How long a host waits after each failure and each new unit: nothing at first, then from a minute to 6
/// hours.
Duration rest_after(int streak);

/// The projects that this client may know of: a keyed project first, then those of its cause, then the rest.
/// Within each group the chance of coming first is in proportion to the weight. `lot` seeds the draw.
std::vector<const Project*> rank_projects(const std::vector<Project>& projects,
                                          const protocol::Request& request, std::string_view lot);

/// Of the cards that do not say, only NVIDIA's and AMD's surely have it.
bool has_double_precision(const protocol::GpuOffer& gpu);

/// Why no unit would run on that OpenMM platform, as in "needs a GPU for double precision".
std::optional<std::string> platform_misfit(const Requirements& needs, std::string_view platform);

/// The core and the device for this project, of the devices that meet its requirements.
std::variant<CoreChoice, coreapi::Misfit> fit_project(const Project& project,
                                                      const std::vector<CoreRecord>& cores,
                                                      const protocol::Request& request);

/// Names a slot's device in a host's record of speeds: the GPU's id, or "cpu:N".
std::string device_name(const std::optional<std::string>& gpu, int cpus);

/// The folding time of a unit of `work` atom-steps, by the device's latest unit of that project or else its
/// fastest of another. Nothing unless it has finished one lately.
std::optional<std::chrono::seconds> estimate_time(const std::vector<Contribution>& history,
                                                  std::int64_t project, double work, int usage_percent,
                                                  WallTime now);

std::uint64_t hash_to_number(std::string_view text);

}  // namespace pleat::server
