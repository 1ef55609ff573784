// Watches whatever the slots' rules depend on and tells the engine, which decides. Nothing is watched that no
// rule depends on.
#include "part.h"

#include "pleat/host/desktop/programs.h"
#include "pleat/host/desktop/session_manager.h"

#include "hooks.h"
#include "idle_helpers.h"
#include "sensor_watch.h"
#include "survey.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProgramInterval = 1500ms;
constexpr Duration kBatteryInterval = 5s;
/// For what hardly ever happens: a UPS that is plugged in, or a change of time zone.
constexpr Duration kSlowInterval = 1min;

/// What the rules of all the slots together depend on.
struct Interests {
  std::set<std::string> programs;
  /// Empty if the power supply does not matter.
  fs::path sysfs_root;
  bool presence = false;
};

Interests interests_of(const config::Settings& settings) {
  std::vector<config::DeclaredSlot> slots = settings.slots;
  for (const config::SlotType type : {config::SlotType::kCpu, config::SlotType::kGpu}) {
    if (settings.slots.empty()) {
      slots.push_back({0, type, settings.automatic_slot});
    }
  }
  Interests interests;
  for (const config::DeclaredSlot& slot : slots) {
    const engine::Rules& rules = slot.settings.rules(slot.type);
    interests.programs.insert(rules.pause_for.begin(), rules.pause_for.end());
    interests.sysfs_root =
        rules.pause_on_battery || rules.block_sleep ? settings.sysfs_root : interests.sysfs_root;
    interests.presence = interests.presence || rules.watches_presence();
  }
  return interests;
}

class Desktop : public Part {
 public:
  Desktop(const Services& services, control::Backend& backend)
      : services_(services),
        backend_(backend),
        sensors_(services),
        programs_(services,
                  [this](const std::set<std::string>& running) {
                    seen_.programs = running;
                    tell();
                    return kProgramInterval;
                  }),
        power_(services,
               [this](const host::PowerSupply& supply) {
                 seen_.power = supply;
                 tell();
                 return supply.has_battery ? kBatteryInterval : kSlowInterval;
               }),
        zone_timer_(services.loop, [this] { read_zone(); }) {
    follow_settings();
  }

  void on_configured() override { follow_settings(); }

  void on_step(const engine::Event& /*event*/, const engine::Effects& effects) override {
    for (const auto& [slot, needs] : effects.needs) {
      needs_[slot] = needs;
    }
    if (!effects.needs.empty()) {
      meet_needs();
    }
    for (const engine::Change& change : effects.changes) {
      if (const auto* unit = std::get_if<engine::ClosedUnit>(&change)) {
        hooks_.run(services_.settings()->slot(unit->record.slot).hook, *unit);
      } else if (const auto* alert = std::get_if<engine::AlertChange>(&change)) {
        hooks_.run(services_.settings()->slot(alert->alert.slot.value_or(-1)).hook, *alert);
      }
    }
    for (const engine::SlotFailure& failure : effects.failures) {
      hooks_.run(services_.settings()->slot(failure.slot).hook, failure);
    }
  }

 private:
  void follow_settings() {
    const Interests before = std::exchange(interests_, interests_of(*services_.settings()));
    if (const auto& names = interests_.programs; names != before.programs) {
      programs_.restart(names.empty() ? nullptr
                                      : std::function([names] { return host::find_running(names); }));
    }
    if (const fs::path& root = interests_.sysfs_root; root != before.sysfs_root) {
      power_.restart(root.empty() ? nullptr
                                  : std::function([root] { return host::read_power_supply(root); }));
    }
    if (!interests_.presence) {
      helpers_.reset();
    } else if (!helpers_) {
      try {
        helpers_.emplace(services_, [this] { tell(); });
      } catch (const Error& error) {
        log::warning("pleat-idle cannot report: {}. Check the data directory", error.what());
      }
    }
    meet_needs();
    read_zone();
  }

  void read_zone() {
    seen_.zone = host::read_time_zone(wall_now());
    tell();
    zone_timer_.set(mono_now() + kSlowInterval);
  }

  void meet_needs() {
    host::SessionWishes wishes{.watch_idle = interests_.presence};
    std::vector<host::SensedCard> cards;
    for (const auto& [id, needs] : needs_) {
      wishes.delay_sleep = wishes.delay_sleep || needs.delay_sleep;
      wishes.block_sleep = wishes.block_sleep || needs.block_sleep;
      if (needs.sensors) {
        const engine::PlannedSlot& slot = backend_.planned_slots().at(id);
        const host::Gpu& gpu = slot.gpu.value();
        cards.push_back({id, gpu.vendor, gpu.uuid, gpu.pci, slot.spec.rules.yield_percent.has_value()});
      }
    }
    sensors_.watch(std::move(cards));
    wish(wishes);
  }

  void wish(const host::SessionWishes& wishes) {
    if (!session_ && wishes != host::SessionWishes{}) {
      session_.emplace();
      services_.workers.start([this](const std::stop_token& stop) {
        session_->run(
            [this](const host::SessionNews& news) { services_.loop.post([this, news] { hear(news); }); },
            stop);
      });
    }
    if (session_) {
      session_->wish(wishes);
    }
  }

  void hear(const host::SessionNews& news) {
    session_presence_ = news.presence;
    seen_.going_down = news.going_down;
    seen_.why_sleep_not_blocked = news.why_not_blocked;
    tell();
  }

  void tell() {
    // A helper sees the input itself, while logind hears of it late or never.
    const std::optional<host::Presence> reported = helpers_ ? helpers_->presence() : std::nullopt;
    seen_.presence = reported ? reported : session_presence_;
    if (std::exchange(told_, seen_) != seen_) {
      services_.emit(engine::Sensed{seen_});
    }
  }

  const Services& services_;
  control::Backend& backend_;
  Interests interests_;
  std::map<engine::SlotId, engine::Needs> needs_;
  engine::Surroundings seen_;
  engine::Surroundings told_;
  std::optional<host::Presence> session_presence_;
  std::optional<host::SessionManager> session_;
  std::optional<IdleHelpers> helpers_;
  Hooks hooks_;
  SensorWatch sensors_;
  Survey<std::set<std::string>> programs_;
  Survey<host::PowerSupply> power_;
  io::Timer zone_timer_;
};

}  // namespace

std::unique_ptr<Part> make_desktop(const Services& services, control::Backend& backend) {
  return std::make_unique<Desktop>(services, backend);
}

}  // namespace pleat::daemon
