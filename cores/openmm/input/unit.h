// A unit as the core works on it: verified, unpacked and parsed.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "pleat/contracts/unitfile/unit.h"

#include "process/session.h"
#include "simulation/model.h"

namespace pleat::core {

struct Unit {
  unitfile::UnitDescription description;
  unitfile::Inputs inputs;
  unitfile::Settings settings;
  unitfile::Dynamics dynamics;
  /// What another client handed back, or empty.
  fs::path resume_folder;
  /// All that decides the trajectory, which ties checkpoints to the unit: a digest, then how the first
  /// velocities were chosen.
  std::string fingerprint;
};

/// Verifies and unpacks wudata_01.dat, or finds the local inputs. A bad unit is a Fault.
Unit open_unit(const Session& session);

/// A bad unit is a Fault. A local unit gets its seed here.
std::unique_ptr<Model> load_model(const Session& session, Unit& unit);

/// A seed for OpenMM. Each purpose has a stream of its own.
int derive_seed(const Unit& unit, std::string_view purpose);

}  // namespace pleat::core
