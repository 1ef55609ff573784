// A project's size and terms, as a researcher states them.
#pragma once

#include <optional>

#include "pleat/server/database/records.h"

namespace pleat::server {

/// What is left empty stays as it is.
struct ProjectChange {
  std::optional<std::int64_t> clones;
  std::optional<std::int64_t> gens;
  std::optional<std::int64_t> timeout_s;
  std::optional<std::int64_t> deadline_s;
  std::optional<std::int64_t> credit;
  std::optional<std::int64_t> max_failures;
  std::optional<std::int64_t> weight;
  std::optional<std::int64_t> spot_check_percent;
  std::optional<std::int64_t> memory_mib;
  std::optional<std::int64_t> gpu_memory_mib;
  std::optional<std::uint64_t> key;
  std::optional<std::string> title;
  std::optional<std::string> description;
  std::optional<std::string> cause;
  std::optional<std::vector<std::string>> platforms;
  std::optional<Precision> precision;
  std::optional<bool> beta;
  std::optional<bool> share_gpu;
  std::optional<ProjectState> state;

  bool operator==(const ProjectChange&) const = default;
};

/// These throw a UsageError, which names the option, for a value past its limits.
Project changed(Project project, const ProjectChange& change);
/// It has no runs yet.
Project new_project(std::int64_t id, const ProjectChange& terms);

}  // namespace pleat::server
