// What each slot owes each lab, and the leaving of a lab.
#pragma once

#include "turn.h"

namespace pleat::engine {

/// Opens it if need be.
LabAccount& open_account(Slot& slot, const LabId& lab);
/// Charges the time since the last call to the labs whose units had the device, and notes whose have it now.
void charge_labs(Turn& turn, Slot& slot);
/// After a change of the options, with the labs as they were.
void adopt_labs(Turn& turn, const std::vector<LabSpec>& before);

/// Stops waiting for an answer, or for a download, that takes too long while another lab could be asked.
void watch_answer(Turn& turn, Slot& slot);
void watch_download(Turn& turn, Unit& unit);

/// Sends a unit on its way if its lab is being left and it is not to be finished.
void depart_if_lab_is_left(Turn& turn, Unit& unit);
/// Has each lab removed that is being left and is owed nothing more.
void remove_left_labs(Turn& turn);

}  // namespace pleat::engine
