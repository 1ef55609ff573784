// What a front end needs of the daemon. It may be used only on the event loop's thread.
#pragma once

#include <filesystem>
#include <vector>

#include "pleat/client/config/editor.h"
#include "pleat/client/engine/events.h"
#include "pleat/client/engine/slot_plan.h"
#include "pleat/client/engine/status.h"

namespace pleat::control {

class Backend {
 public:
  virtual ~Backend() = default;

  virtual engine::Status status() const = 0;
  /// Has taken effect, and been stored, when it returns.
  virtual void submit(const engine::Event& event) = 0;

  virtual config::Editor& options() = 0;
  /// The newest first.
  virtual std::vector<engine::ClosedUnit> history(std::size_t limit) const = 0;
  /// Empty until the devices have been probed.
  virtual const host::Inventory& inventory() const = 0;
  virtual const std::map<engine::SlotId, engine::PlannedSlot>& planned_slots() const = 0;
  virtual std::filesystem::path unit_folder(const engine::UnitId& unit) const = 0;
};

}  // namespace pleat::control
