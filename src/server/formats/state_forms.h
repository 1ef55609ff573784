// A stored state, in the form that its reader needs.
#pragma once

#include "pleat/contracts/unitfile/state.h"

namespace pleat::server {

/// Binary, or XML that is compressed, as `name` says. A large one goes into a file without a name in `spill`.
archive::Member rewrite_state(const archive::Member& state, const unitfile::Omissions& omissions,
                              const std::string& name, const fs::path& spill);
/// As unitfile::kFinalStateFile, which it may be already.
archive::Member final_state_as_xml(const archive::Member& state, const fs::path& spill);

}  // namespace pleat::server
