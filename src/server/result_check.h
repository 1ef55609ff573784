// What a result must pass before anything is built on it.
#pragma once

#include <cstdint>
#include <vector>

#include "pleat/unitfile/result.h"
#include "pleat/unitfile/settings.h"

namespace pleat::server {

struct Expectation {
  unitfile::Coordinates coordinates;
  std::int64_t atoms = 0;
  unitfile::Settings settings;
};

// A SystemError is this machine's fault; any other Error is the result's.
/// For every result, even a failed one.
void check_names(const unitfile::OpenedResult& result);
void check_finished(const unitfile::OpenedResult& result, const Expectation& expected);
void check_handed_back(const unitfile::OpenedResult& result, const Expectation& expected);

/// Which of the system's `atoms` the result's trajectory holds: ascending indices.
std::vector<std::int64_t> read_xtc_atoms(const fs::path& folder, std::int64_t atoms);

}  // namespace pleat::server
