// The commands that every front end shares. Each throws if the rights do not allow it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pleat/client/control/access.h"
#include "pleat/client/control/backend.h"

namespace pleat::control {

/// Takes a decimal id. Throws if there is no such slot.
engine::SlotId find_slot(const Backend& backend, const std::string& slot);

/// `slot` is a decimal id, or absent for every slot. `length` ends a pause by itself. Throws if there is no
/// such slot.
void set_intent(Backend& backend, Rights rights, const std::optional<std::string>& slot,
                engine::Intent intent, std::optional<Duration> length = std::nullopt);

/// `unit` is a queue id ("00", "WU00") or a unit id. Throws if there is no such unit, or it cannot be given
/// up so.
void give_up(Backend& backend, Rights rights, const std::string& unit, engine::Delivery delivery);

/// Applies all of the edits, or throws and changes nothing. Writing a mask back changes nothing,
/// and only a peer that knows the password may replace it.
void edit_options(Backend& backend, const std::vector<config::Edit>& edits, Rights rights);

/// Adds the lab that has this root, or changes it, and returns its name. `given` is as config::plan_join has
/// it.
std::string join_lab(Backend& backend, Rights rights, const engine::LabId& root, config::Values given);
/// Returns at once; the lab is removed when its last unit has gone back.
void leave_lab(Backend& backend, Rights rights, const std::string& name, bool hand_back);

}  // namespace pleat::control
