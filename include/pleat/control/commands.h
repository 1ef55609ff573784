// The commands that every front end shares.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/control/access.h"
#include "pleat/control/backend.h"

namespace pleat::control {

/// `slot` is a decimal id, or absent for every slot. `length` ends a pause by itself. Throws if there is no
/// such slot.
void set_intent(Backend& backend, const std::optional<std::string>& slot, engine::Intent intent,
                std::optional<Duration> length = std::nullopt);

/// `unit` is a queue id ("00", "WU00") or a unit id. Throws if there is no such unit, or it cannot be given
/// up so.
void give_up(Backend& backend, const std::string& unit, engine::Delivery delivery);

/// Applies all of the edits, or throws and changes nothing. Writing a mask back changes nothing,
/// and only a peer that knows the password may replace it.
void edit_options(Backend& backend, std::vector<config::Edit> edits, Rights rights);

/// "90s", "30m", "2h", "1h30m", "1.5h" or "3d". Throws an Error with an example.
Duration parse_length(std::string_view text);

}  // namespace pleat::control
