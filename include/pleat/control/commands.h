// The commands that every front end shares.
#pragma once

#include <optional>
#include <string>

#include "pleat/control/backend.h"

namespace pleat::control {

/// `slot` is a decimal id, or absent for every slot. Throws if there is no such slot.
void set_intent(Backend& backend, const std::optional<std::string>& slot, engine::Intent intent);

/// `unit` is a queue id ("00", "WU00") or a unit id. Throws if there is no such unit, or it cannot be given
/// up so.
void give_up(Backend& backend, const std::string& unit, engine::Delivery delivery);

}  // namespace pleat::control
