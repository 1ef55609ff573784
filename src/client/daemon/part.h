// A feature that lives beside the engine: it watches what happens, and acts through the Backend.
#pragma once

#include <memory>

#include "pleat/client/control/backend.h"
#include "pleat/client/engine/effects.h"

#include "services.h"

namespace pleat::daemon {

/// Every call comes on the loop's thread. From inside one, use Services::emit rather than Backend::submit.
class Part {
 public:
  virtual ~Part() = default;

  /// The options, the devices or the slots have changed.
  virtual void on_configured() {}
  /// The engine has taken a step, and its effects are under way.
  virtual void on_step(const engine::Event& /*event*/, const engine::Effects& /*effects*/) {}
  /// Adds what the engine does not know.
  virtual void annotate(engine::Status& /*status*/) const {}
};

std::unique_ptr<Part> make_webhook(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_lab_news(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_command_sockets(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_desktop(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_housekeeping(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_saved_pause(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_service(const Services& services, control::Backend& backend);
std::unique_ptr<Part> make_web(const Services& services, control::Backend& backend);

}  // namespace pleat::daemon
