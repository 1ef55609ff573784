// What a launch can be asked to do. A failure is returned or thrown; ending_of() classes the latter.
#pragma once

#include "session.h"

namespace pleat::core {

/// Folds the unit, or hands it back.
Ending work_on_unit(const Session& session);

/// The known-answer test.
Ending self_test(const Session& session);

}  // namespace pleat::core
