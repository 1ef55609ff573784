// What the daemon's parts share.
#pragma once

#include <optional>

#include "pleat/client/config/settings.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/runner/core_cache.h"
#include "pleat/client/runner/failure.h"
#include "pleat/client/runner/lab.h"
#include "pleat/system/io/event_loop.h"
#include "pleat/system/io/workers.h"

namespace pleat::daemon {

struct Services {
  /// The options in effect now, from any thread. Keep the pointer for as long as you refer to them.
  std::function<std::shared_ptr<const config::Settings>()> settings;
  runner::DataDirectory data;
  /// The labs that are joined now, from any thread.
  std::function<runner::Labs()> labs;
  io::EventLoop& loop;
  io::Workers& workers;
  runner::CoreCache& cores;
  /// Queues an event for the engine, from any thread.
  std::function<void(engine::Event)> emit;
  /// What pleatd will exit with.
  int& exit_code;
};

}  // namespace pleat::daemon
