// A control::Backend over the real engine, with simulated time.
#pragma once

#include "pleat/base/error.h"
#include "pleat/client/control/backend.h"

#include "support/engine_driver.h"

namespace pleat::control {

class FakeBackend : public engine::EngineDriver, public Backend {
 public:
  engine::Status status() const override { return engine::describe(state, now); }
  void submit(const engine::Event& event) override { send(event); }
  config::Editor& options() override { throw Error("this test has no options"); }
  std::vector<engine::ClosedUnit> history(std::size_t /*limit*/) const override { return past; }
  const host::Inventory& inventory() const override { return devices; }
  const std::map<engine::SlotId, engine::PlannedSlot>& planned_slots() const override { return plans; }
  std::filesystem::path unit_folder(const engine::UnitId& unit) const override { return unit; }

  std::vector<engine::ClosedUnit> past;
  host::Inventory devices;
  std::map<engine::SlotId, engine::PlannedSlot> plans;
};

}  // namespace pleat::control
