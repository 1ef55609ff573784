// Joining from the dashboard: first a look at the lab, which changes nothing, and then the join of that very
// lab.
#pragma once

#include "pleat/client/control/backend.h"
#include "pleat/client/runner/membership.h"

namespace pleat::web {

struct LabPreview {
  runner::Invitation invitation;
  runner::JoinedRoots roots;
  /// Empty if the lab gives none.
  std::string title;
};

/// Blocks. Throws an Error that says what is wrong with the link or the lab.
LabPreview preview_lab(const std::string& link, const config::Settings& settings,
                       const std::stop_token& stop);
void join_previewed(control::Backend& backend, const LabPreview& lab);

}  // namespace pleat::web
