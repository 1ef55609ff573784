// Which lab a slot asks for work. It changes nothing.
#pragma once

#include "scheduling/scheduler.h"

namespace pleat::engine {

/// How long a slot waits for one lab's answer before it asks the next too.
inline constexpr Duration kLabPatience = std::chrono::seconds(10);

/// Null if it is not joined.
const LabSpec* find_lab(const State& state, const LabId& id);
bool has_other_lab(const State& state, const LabId& id);
/// "NAME: " while there are several labs to tell apart, and otherwise nothing.
std::string lab_prefix(const State& state, const LabId& id);
/// A blank one if the slot has had no dealings with the lab.
const LabAccount& account_of(const Slot& slot, const LabId& lab);

/// Whether the unit's files are so slow to come that its slot should take other work meanwhile.
bool is_stuck(const State& state, const Unit& unit);
/// Why the slot may not ask this lab now.
std::optional<Hindrance> hindrance_to_asking(const State& state, const Slot& slot, const LabSpec& lab,
                                             int concurrency, Now now);

/// The lab to ask, or why none may be asked.
std::variant<LabId, Hindrance> choose_lab(const State& state, const Slot& slot, int concurrency, Now now);
/// What each lab last answered, if any had no work or failed.
std::optional<Reason> last_refusals(const State& state, const Slot& slot);

}  // namespace pleat::engine
