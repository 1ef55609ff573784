#pragma once

#include "pleat/system/io/event_loop.h"

namespace pleat::io {

/// From any thread, to each loop that has asked for it. False if none has.
bool announce(Notice notice);

}  // namespace pleat::io
