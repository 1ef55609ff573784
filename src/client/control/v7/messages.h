// The daemon's state in FAHClient 7's messages. Readers are strict about keys, order and types.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "pleat/client/control/session.h"

namespace pleat::control {

/// Keys, each with a value that is already PyON.
using Members = std::vector<std::pair<std::string, std::string>>;

std::string pyon_line(const Members& members);
/// A member a line. `indent` is that of the closing brace.
std::string pyon_block(const Members& members, std::size_t indent = 0);

/// "1 hours 02 mins"
std::string v7_duration(Duration duration);
/// "2d  3h  4s"
std::string v7_uptime(Duration duration);
/// Readers take a card's name from between square brackets.
std::string v7_card_name(const std::string& name);

/// Empty for a slot that was made from a device, or has nothing of its own.
const config::Values& own_values(const config::Config& config, int slot);
/// The one that it is folding, or else will fold next.
const engine::UnitStatus* unit_of(const engine::Status& status, int slot);

std::string slots_message(const engine::Status& status, const config::Config& config, Rights rights);
std::string units_message(const engine::Status& status, WallTime now);
std::string simulation_message(const engine::Status& status, const config::Config& config, int slot);

std::vector<InfoSection> gather_info(const config::Config& config, const host::Inventory& inventory);
std::string info_message(const std::vector<InfoSection>& sections);

}  // namespace pleat::control
