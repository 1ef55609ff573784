// A copy of the slots' records in a file of its own, so that a pause outlives damage to the database.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "pleat/client/engine/state.h"

namespace pleat::store {

void write_slot_copy(const std::filesystem::path& file, const std::vector<engine::SlotRecord>& slots);
/// Nothing if the file is absent, damaged or of another format.
std::optional<std::vector<engine::SlotRecord>> read_slot_copy(const std::filesystem::path& file);

}  // namespace pleat::store
