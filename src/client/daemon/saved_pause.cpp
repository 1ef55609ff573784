// FAHClient saves a pause as the option `paused`. Pleat saves its own in the database, but obeys the option,
// and removes it on unpausing so that it does not come back at the next start.
#include "pleat/base/error.h"

#include "part.h"

namespace pleat::daemon {
namespace {

constexpr const char* kPaused = "paused";

class SavedPause : public Part {
 public:
  SavedPause(const Services& services, control::Backend& backend) : services_(services), backend_(backend) {}

  /// At the start a slot pauses by itself. One that is added later does not, once all have been unpaused.
  void on_configured() override {
    const std::map<engine::SlotId, bool> before = std::exchange(paused_, {});
    for (const auto& [id, slot] : backend_.planned_slots()) {
      const bool paused = paused_[id] = slot.settings.paused.value;
      const bool changed = before.contains(id) ? before.at(id) != paused
                                               : unpaused_all_ && paused && slot.settings.paused.is_own;
      if (!editing_ && changed) {
        services_.emit(engine::SetIntent{id, paused ? engine::Intent::kPause : engine::Intent::kFold});
      }
    }
  }

  void on_step(const engine::Event& event, const engine::Effects& /*effects*/) override {
    if (const auto* set = std::get_if<engine::SetIntent>(&event);
        set && set->intent != engine::Intent::kPause) {
      services_.loop.post([this, slot = set->slot] { forget(slot); });
    }
  }

 private:
  std::vector<config::Edit> edits_to_unpause(std::optional<engine::SlotId> only) const {
    const config::Config& config = backend_.options().config();
    const bool everywhere =
        services_.settings()->automatic_slot.paused.value && !config.overrides.contains(kPaused);
    const bool whole = !only || paused_.size() == 1;
    std::vector<config::Edit> edits;
    if (everywhere && whole) {
      edits.emplace_back(config::SetOption{.name = kPaused});
    }
    for (const auto& [id, slot] : backend_.planned_slots()) {
      if (only.value_or(id) != id || !slot.settings.paused.value) {
        continue;
      }
      if (everywhere && !whole) {
        edits.emplace_back(config::SetOption{id, kPaused, "false"});
      } else if (slot.settings.paused.is_own) {
        edits.emplace_back(config::SetOption{id, kPaused});
      }
    }
    return edits;
  }

  void forget(std::optional<engine::SlotId> only) {
    const std::vector<config::Edit> edits = edits_to_unpause(only);
    editing_ = true;
    try {
      if (!edits.empty()) {
        backend_.options().edit(edits, config::Reach::kLocal);
      }
    } catch (const Error& error) {
      log::warning("The next start will be paused again: {}", error.what());
    }
    editing_ = false;
    unpaused_all_ = unpaused_all_ || (!only && !paused_.empty());
  }

  const Services& services_;
  control::Backend& backend_;
  std::map<engine::SlotId, bool> paused_;
  bool editing_ = false;
  bool unpaused_all_ = false;
};

}  // namespace

std::unique_ptr<Part> make_saved_pause(const Services& services, control::Backend& backend) {
  return std::make_unique<SavedPause>(services, backend);
}

}  // namespace pleat::daemon
