// How the engine's values are spelt in the database, the status and the log. Stored names never change.
#pragma once

#include <string>

#include "pleat/base/enum_names.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {

inline constexpr EnumNames<Phase, 4> kPhaseNames{{"offered", "downloading", "ready", "sending"}};
inline constexpr EnumNames<Delivery, 4> kDeliveryNames{{"finished", "failed", "handed-back", "dumped"}};
inline constexpr EnumNames<Departure, 3> kDepartureNames{{"hand-back", "dump", "not-needed"}};
inline constexpr EnumNames<Outcome, 9> kOutcomeNames{{"credited", "duplicate", "rejected", "expired",
                                                      "failed", "handed-back", "dumped", "withdrawn",
                                                      "checked"}};
inline constexpr EnumNames<Intent, 3> kIntentNames{{"fold", "finish", "pause"}};
inline constexpr EnumNames<AlertKind, 3> kAlertKindNames{{"not-folding", "quarantined", "newer-client"}};
inline constexpr EnumNames<SlotType, 2> kSlotTypeNames{{"cpu", "gpu"}};

/// The text, then the remedy if there is one.
inline std::string to_string(const Reason& reason) {
  return reason.remedy.empty() ? reason.text : reason.text + ". " + reason.remedy;
}

/// The project's place on its lab's page.
inline std::string project_link(const LabSpec& lab, int project) {
  return lab.url + "/#project-" + std::to_string(project);
}

}  // namespace pleat::engine
