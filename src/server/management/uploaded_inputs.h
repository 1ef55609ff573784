// Inputs reach the API in pieces that are named by their hashes. So an upload that was cut short goes on with
// the pieces that are missing, at any server of a fleet, and a file that many runs share is sent once.
#pragma once

#include <string>

#include "pleat/base/limits.h"
#include "pleat/server/projects/projects.h"

namespace pleat::server {

inline constexpr std::uint64_t kMostPieceBytes = 16 * limits::kMiB;

/// `listing` is the hash of a piece that has a line of JSON for each file and folder. Lays them out in
/// `scratch`, and makes them the inputs of `spec`, with the runs in the order of the listing.
void assemble_inputs(const PayloadStore& store, const std::string& listing, const fs::path& scratch,
                     ProjectSpec& spec);

/// Removes those that nobody has asked about for two days.
void sweep_pieces(PieceTable& pieces, const PayloadStore& store, WallTime now);

}  // namespace pleat::server
