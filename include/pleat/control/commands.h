// The commands that every front end shares.
#pragma once

#include <optional>
#include <string>

#include "pleat/engine/events.h"
#include "pleat/engine/status.h"

namespace pleat::control {

/// What a front end needs of the daemon.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual engine::Status status() const = 0;
  /// Has taken effect, and been stored, when it returns.
  virtual void submit(const engine::Event& event) = 0;
};

/// `slot` is a decimal id, or absent for every slot. Throws if there is no such slot.
void set_intent(Backend& backend, const std::optional<std::string>& slot, engine::Intent intent);

/// `unit` is a queue id ("00", "WU00") or a unit id. Throws if there is no such unit, or it cannot be given
/// up so.
void give_up(Backend& backend, const std::string& unit, engine::Delivery delivery);

}  // namespace pleat::control
