// What an export's folder says of itself, and whether a project's export may go on in it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "pleat/server/export/result_source.h"
#include "pleat/server/storage/site.h"

namespace pleat::server {

inline constexpr const char* kPartsFile = "parts.csv";
inline constexpr const char* kLegsFile = "legs.csv";

/// The files of a clone that grow with each generation.
enum Growing : std::size_t { kXtcOut, kGlobalsOut, kTrrOut, kStretchesOut, kEnergiesOut, kGrowingCount };

/// Where the clone's folder is `folder`.
fs::path path_of(Growing file, const fs::path& folder);

/// One generation's bytes in one file.
struct Piece {
  /// The file's length at its end.
  std::uint64_t end = 0;
  /// In hexadecimal. Empty if version 0.1.0 listed it.
  std::string sha256;
};

/// Where one generation lies in its clone's files.
struct PartExtent {
  std::uint64_t first_frame = 0;
  std::uint64_t frames = 0;
  std::array<Piece, kGrowingCount> pieces;
};

std::string parts_header();
std::string parts_row(const Unit& unit, const PartExtent& extent, std::int64_t unit_steps);
/// A row for each client's share of the generations that were handed back; empty if none was.
std::string legs_text(const std::vector<Unit>& done, const std::vector<Leg>& legs, std::int64_t unit_steps);

/// The generations that the clone's parts.csv lists, if it has one. Throws unless they are the first that are
/// done, perhaps followed by some that have been invalidated.
struct Listing {
  std::vector<PartExtent> parts;
  /// How many of them still stand.
  std::size_t valid = 0;
};
Listing read_parts(const fs::path& clone_folder, const CloneHistory& history);

/// Throws if the export would replace anything in `out` that the server cannot write again. `frames`
/// describes the options for the frames, and `is_chosen` takes a run and a clone.
void require_own_export(ResultSource& source, const std::string& frames, const fs::path& out,
                        const std::function<bool(int, int)>& is_chosen);
bool has_label(const fs::path& out);
/// Records whose export `out` is.
void label_export(ResultSource& source, const std::string& frames, const fs::path& out);

}  // namespace pleat::server
