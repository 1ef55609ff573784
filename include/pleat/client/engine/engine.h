// The daemon's decisions, as a pure function: it reads no clock, file or socket.
#pragma once

#include "pleat/client/engine/effects.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/engine/state.h"

namespace pleat::engine {

struct Step {
  State state;
  Effects effects;
};

Step step(State state, const Event& event, Now now);

}  // namespace pleat::engine
