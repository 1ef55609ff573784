// What an export's folder says of itself, and whether a project's export may go on in it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pleat/server/site.h"

namespace pleat::server {

inline constexpr const char* kGlobalsFile = "globals.csv";
inline constexpr const char* kPartsFile = "parts.csv";
inline constexpr const char* kLegsFile = "legs.csv";
inline constexpr const char* kStretchTableFile = "stretches.csv";

/// Where one generation lies in its clone's files.
struct PartExtent {
  std::uint64_t first_frame = 0;
  std::uint64_t frames = 0;
  /// The files' lengths at its end.
  std::uint64_t xtc_bytes = 0;
  std::uint64_t globals_bytes = 0;
};

std::string parts_header();
std::string parts_row(const Unit& unit, const PartExtent& extent);
/// A row for each client's share of the generations that were handed back; empty if none was.
std::string legs_text(const std::vector<Unit>& done, const std::vector<Leg>& legs, std::int64_t unit_steps);

/// What an earlier export wrote about the first `gens` generations, or only the header.
std::string kept_stretches(const fs::path& clone_folder, std::size_t gens);
/// A row for each stretch that the result in `result_folder` lists. Steps count from the first generation.
std::string stretch_rows(const Unit& unit, const fs::path& result_folder, std::int64_t unit_steps);

/// The generations that the clone's parts.csv lists, if it has one. Throws unless they are the first of
/// `done`.
std::vector<PartExtent> read_parts(const fs::path& clone_folder, const std::vector<Unit>& done);

/// Throws if an export of the project to `out` would replace anything that the server cannot write again.
void require_own_export(Site& site, const Project& project, const fs::path& out);
/// Records whose export `out` is.
void label_export(const Project& project, const fs::path& out);

}  // namespace pleat::server
