// A lab as the researcher's commands see it: in a folder on this machine, or at a URL. Both take the calls of
// the API (docs/api.md), so a command does the same either way.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "pleat/server/export/result_source.h"
#include "pleat/server/projects/projects.h"

namespace pleat::server {

inline constexpr std::string_view kApiPrefix = "/api/v1";

struct Call {
  std::string method = "GET";
  /// After kApiPrefix.
  std::string path;
  std::map<std::string, std::string> query;
  std::string body;
  /// For a call that adds runs: their folder on this machine. No request from the network can set it.
  fs::path inputs;
};

class Lab {
 public:
  virtual ~Lab() = default;

  /// Returns the answer's body. `report` hears what a call that changes something has to say. What the lab
  /// refuses as wrong in itself is a UsageError.
  virtual Content perform(const Call& call, const Report& report) = 0;
  virtual std::unique_ptr<ResultSource> results(std::int64_t project) = 0;
};

std::unique_ptr<Lab> local_lab(const fs::path& folder, const Backends& backends, GpuFinder find_gpus);
/// Throws if the token would cross a network without TLS.
std::unique_ptr<Lab> remote_lab(const std::string& url, const std::string& token);

}  // namespace pleat::server
