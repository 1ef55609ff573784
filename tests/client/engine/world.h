// A seeded model of everything around the engine: a server, a disk, two GPUs, cores, a person and a clock.
// For a while all of them misbehave; then they stop, and every unit must get done, exactly once.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>

#include "pleat/client/engine/engine.h"
#include "pleat/client/engine/recovery.h"

namespace pleat::sim {

/// How often each kind of trouble happened, so that a test can tell that it did.
using Tally = std::map<std::string, int>;

class World {
 public:
  World(std::uint64_t seed, Tally& tally);

  /// Throws a std::logic_error that names the broken rule.
  void run();

 private:
  struct Claim {
    int item = 0;
    bool answered = false;
  };

  struct UnitFiles {
    engine::TicketFacts ticket;
    bool claimed = false;
    std::int64_t checkpoint = 0;
    bool result = false;
  };

  struct Database {
    std::map<engine::UnitId, engine::UnitRecord> units;
    std::map<engine::SlotId, engine::SlotRecord> slots;
    std::set<std::string> passed_tests;
    std::set<engine::UnitId> history;
  };

  struct Device {
    bool present = true;
    bool broken = false;
    /// A broken card is mended only after a test has caught it.
    bool caught = false;
    int driver = 0;
  };

  struct Core {
    engine::LaunchCore launch;
    bool hung = false;
    bool waiting = false;
    bool finishing = false;
  };

  bool chance(double probability);
  bool trouble(const char* kind, double probability);
  Duration up_to(Duration most);
  engine::Now now() const;
  /// The task is forgotten if the daemon dies first.
  void after(Duration delay, std::function<void()> task);

  void start_daemon();
  void crash();
  void configure();
  void disturb();
  void calm_down();
  void deliver(const engine::Event& event);
  void commit(const engine::Change& change);
  void check_status() const;
  bool finished() const;

  /// Runs `serve` as the server would, and loses the request or the reply now and then.
  void call(std::function<engine::Event()> serve, std::function<engine::Event(engine::Failure)> failed);
  void call_for(const engine::UnitId& unit, std::function<engine::Event()> serve);
  void perform(const engine::RequestWork& action);
  void perform(const engine::InstallCore& action);
  void perform(const engine::Download& action);
  void perform(const engine::Send& action);
  void perform(const engine::CheckExpiry& action);
  void perform(const engine::LaunchCore& action);
  void perform(const engine::ReleaseCore& action);
  void perform(const engine::StopCore& action);
  void perform(const engine::KillCore& action);
  void perform(const engine::RemoveUnitFiles& action);
  void perform(const engine::Exit& action);
  template <typename Harmless>
  void perform(const Harmless& /*action*/) {}

  void check_device(engine::SlotId slot) const;
  void run_core(engine::RunId run);
  void end_core(engine::RunId run, ExitCause cause, std::optional<coreapi::Outcome> outcome);

  std::mt19937_64 random_;
  Tally& tally_;
  MonoTime time_;
  Duration clock_error_{};
  bool calm_ = false;

  std::set<int> waiting_items_;
  std::map<int, int> credits_;
  std::map<engine::UnitId, Claim> claims_;
  int offers_ = 0;

  std::map<engine::UnitId, UnitFiles> files_;
  Database database_;
  std::map<engine::SlotId, Device> devices_;
  /// How many units the second card folds at once.
  int width_;

  bool alive_ = false;
  engine::State state_;
  std::optional<MonoTime> wake_at_;
  std::multimap<MonoTime, std::function<void()>> tasks_;
  std::map<engine::RunId, Core> cores_;
};

}  // namespace pleat::sim
