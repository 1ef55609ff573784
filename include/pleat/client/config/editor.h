// Changes a running daemon's options.
#pragma once

#include <optional>
#include <variant>

#include "pleat/client/config/config.h"
#include "pleat/client/config/options.h"

namespace pleat::config {

struct SetOption {
  /// Absent for the value outside every slot.
  std::optional<int> slot;
  std::string name;
  /// Absent for the default. A secret's mask changes nothing.
  std::optional<std::string> value;
  /// The name of the lab whose option it is, in place of a slot.
  std::optional<std::string> lab;
};

struct AddSlot {
  SlotType type = SlotType::kCpu;
  std::vector<SetOption> options;
};

struct ModifySlot {
  int id = 0;
  SlotType type = SlotType::kCpu;
  std::vector<SetOption> options;
};

struct DeleteSlot {
  int id = 0;
};

/// An empty <lab>, which the edits after it fill.
struct AddLab {
  std::string name;
};

struct DeleteLab {
  std::string name;
};

/// Adds it, or replaces its password.
struct SetMachine {
  MachineConfig machine;
};

struct DeleteMachine {
  std::string address;
};

using Edit =
    std::variant<SetOption, AddSlot, ModifySlot, DeleteSlot, AddLab, DeleteLab, SetMachine, DeleteMachine>;

inline constexpr std::string_view kMask = "*****";
inline constexpr std::string_view kPasskeyMask = "00000000000000000000000000000000";

class Editor {
 public:
  virtual ~Editor() = default;

  /// What was last accepted. An option that applies only at the start shows here before it has its effect.
  virtual const Config& config() const = 0;
  /// Checks, saves and applies all of the edits, or throws an Error and changes nothing. `from` is where the
  /// request came from. Editing a slot that was made from a device first declares those slots.
  virtual void edit(const std::vector<Edit>& edits, Reach from) = 0;
  /// Writes the options to their own file, or to `other`, which only kLocal may name.
  virtual void save(const std::optional<std::filesystem::path>& other, Reach from) = 0;
};

}  // namespace pleat::config
