// How the daemon stops: when it is asked to, at a batch job's time limit or for want of work, and with its
// units handed back if that is wanted.
#pragma once

#include "turn.h"

namespace pleat::engine {

void note_failure(Batch& batch, Fault fault);
/// Returns whether it has changed anything that the reconciler must act on.
bool tend_batch(Turn& turn);

}  // namespace pleat::engine
