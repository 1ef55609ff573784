#include "attempts.h"

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"
#include "pleat/server/cores/cores.h"

#include "matching.h"

namespace pleat::server {

std::string describe(const Unit& unit) {
  return fmt::format("project {} (run {}, clone {}, gen {})", unit.project, unit.run, unit.clone, unit.gen);
}

unitfile::Coordinates coordinates_of(const Unit& unit) {
  return {static_cast<std::uint32_t>(unit.project), static_cast<std::uint32_t>(unit.run),
          static_cast<std::uint32_t>(unit.clone), static_cast<std::uint32_t>(unit.gen)};
}

Attempt attempt_for(const protocol::Exchange& assigned, WallTime issued) {
  const protocol::Assignment& assignment = assigned.assignment().value();
  const protocol::Request& request = assigned.request();
  return {
      .id = assigned.unit_id(),
      .assignment_sha256 = crypto::sha256(assigned.assignment_json()),
      .client_id = request.client_id,
      .user = printable(request.user, 100),
      .team = request.team,
      .issued = issued,
      .expires = issued + assignment.deadline,
      .device = device_name(assignment.gpus.empty() ? std::nullopt : std::optional(assignment.gpus.front()),
                            request.cpu.count),
      .usage_percent = request.usage_percent};
}

std::string describe_host(const std::string& user, const std::string& client_id) {
  return fmt::format("{} (host {})", user, host_id(client_id));
}

std::vector<std::string> assigned_features(const Catalog& catalog, const protocol::Assignment& assignment) {
  const auto core = std::ranges::find(catalog.cores, assignment.core.sha256, &CoreRecord::sha256);
  return core == catalog.cores.end() ? std::vector<std::string>() : features_of(*core);
}

Recipe recipe_for(const Project& project, const Unit& unit, const std::vector<std::string>& features) {
  // After a failure the seed changes, so that the next client does not walk into the same blow-up.
  return {.seed = hash_to_number(fmt::format("{} {} {}", project.salt, describe(unit), unit.failures)),
          .resume_key = unit.resume_key,
          .resume_step = unit.resume_step,
          .platforms = project.needs.platforms,
          .precision = project.needs.precision,
          .features = features};
}

}  // namespace pleat::server
