#include "world.h"

#include <algorithm>

#include "pleat/base/overloaded.h"
#include "pleat/client/engine/status.h"

namespace pleat::sim {
namespace {

using namespace engine;
using namespace std::chrono_literals;
using coreapi::Task;
using CoreOutcome = coreapi::Outcome;

constexpr int kItems = 4;
constexpr std::int64_t kSteps = 3;
constexpr Duration kStorm = 40min;
/// Longer than any back-off or stall limit, and far shorter than a deadline.
constexpr Duration kRecovery = 4h;
constexpr Duration kDeadline = 48h;

void require(bool holds, const char* rule) {
  if (!holds) {
    throw std::logic_error(rule);
  }
}

}  // namespace

World::World(std::uint64_t seed, Tally& tally)
    : random_(seed), tally_(tally), time_(1h), devices_{{0, {}}, {1, {}}}, width_(seed % 2 == 0 ? 1 : 3) {
  for (int item = 0; item < kItems; ++item) {
    waiting_items_.insert(item);
  }
}

bool World::chance(double probability) {
  return static_cast<double>(random_() % 1'000'000) < probability * 1e6;
}

bool World::trouble(const char* kind, double probability) {
  const bool happens = !calm_ && chance(probability);
  if (happens) {
    ++tally_[kind];
  }
  return happens;
}

Duration World::up_to(Duration most) {
  return Duration(1 + random_() % most.count());
}

Now World::now() const {
  return {time_, WallTime(time_.time_since_epoch() + std::chrono::years(50) + clock_error_)};
}

void World::after(Duration delay, std::function<void()> task) {
  tasks_.emplace(time_ + delay, std::move(task));
}

void World::run() {
  const MonoTime calm_time = time_ + kStorm;
  MonoTime next_disturbance = time_;
  while (!finished()) {
    require(time_ < calm_time + kRecovery, "work always resumes, and no unit is lost");
    if (!alive_) {
      time_ += up_to(20s);
      start_daemon();
      continue;
    }
    const MonoTime next_task = tasks_.empty() ? MonoTime::max() : tasks_.begin()->first;
    const MonoTime next = std::min({next_task, wake_at_.value_or(MonoTime::max()), next_disturbance});
    require(next != MonoTime::max(), "the engine never waits for nothing");
    time_ = std::max(time_, next);
    if (next == next_disturbance) {
      time_ < calm_time ? disturb() : calm_down();
      next_disturbance = calm_ ? MonoTime::max() : time_ + up_to(5min);
    } else if (next == next_task) {
      tasks_.extract(tasks_.begin()).mapped()();
    } else {
      deliver(Tick{});
    }
  }
}

bool World::finished() const {
  return credits_.size() == kItems && alive_ &&
         std::ranges::none_of(files_, [](const auto& entry) { return entry.second.claimed; });
}

void World::start_daemon() {
  alive_ = true;
  state_ = {.random = random_()};
  if (trouble("database lost", 0.05)) {
    database_ = {};
  }
  std::erase_if(files_, [&](const auto& entry) {
    return !entry.second.claimed || database_.history.contains(entry.first);
  });
  Restored restored{.passed_tests = database_.passed_tests};
  std::vector<UnitRecord> stored;
  stored.reserve(database_.units.size());
  for (const auto& [id, unit] : database_.units) {
    stored.push_back(unit);
  }
  for (const auto& [id, files] : files_) {
    TicketFacts facts = files.ticket;
    facts.untouched = files.checkpoint == 0;
    restored.units.push_back(recover_unit(facts, stored));
  }
  for (const auto& [id, slot] : database_.slots) {
    restored.slots.push_back(slot);
  }
  after(up_to(5s), [this] { configure(); });
  deliver(restored);
}

void World::crash() {
  alive_ = false;
  tasks_.clear();
  cores_.clear();
}

void World::configure() {
  Configured configured;
  for (const auto& [id, device] : devices_) {
    if (device.present) {
      const std::string name = "gpu" + std::to_string(id);
      configured.slots.push_back(
          {id, SlotType::kGpu, name, name, name + " " + std::to_string(device.driver)});
      configured.slots.back().sharing.units = id == 1 ? width_ : 1;
    }
  }
  deliver(configured);
}

void World::disturb() {
  Device& device = devices_[static_cast<int>(random_() % 2)];
  if (trouble("clock jump", 0.15)) {
    clock_error_ = std::chrono::years(static_cast<int>(random_() % 3) - 1);
    deliver(Tick{});
  } else if (trouble("pause", 0.15)) {
    deliver(SetIntent{std::nullopt, chance(0.5) ? Intent::kPause : Intent::kFinish});
  } else if (trouble("card removed or put back", 0.1)) {
    device.present = !device.present;
    configure();
  } else if (trouble("driver changed", 0.1)) {
    ++device.driver;
    configure();
  } else if (trouble("card broken", 0.1)) {
    device = {device.present, true, false, device.driver};
  } else if (trouble("shutdown", 0.1)) {
    deliver(Shutdown{});
  } else if (!state_.units.empty() && trouble("hand-back", 0.1)) {
    deliver(GiveUp{state_.units.begin()->first, Delivery::kHandedBack});
  } else {
    device.broken = device.broken && !device.caught;
    deliver(SetIntent{std::nullopt, Intent::kFold});
  }
}

void World::calm_down() {
  calm_ = true;
  // One card may stay away or stay broken for good; the other is sound.
  devices_[0] = {.driver = devices_[0].driver + 1};
  configure();
  deliver(SetIntent{std::nullopt, Intent::kFold});
}

void World::deliver(const Event& event) {
  if (!alive_) {
    return;
  }
  Step step = engine::step(std::move(state_), event, now());
  state_ = std::move(step.state);
  wake_at_ = step.effects.wake_at;
  require(wake_at_.value_or(MonoTime::max()) > time_, "the engine never spins");
  if (!step.effects.changes.empty() && trouble("crash before a commit", 0.02)) {
    return crash();
  }
  for (const Change& change : step.effects.changes) {
    commit(change);
  }
  if (!step.effects.changes.empty() && trouble("crash after a commit", 0.02)) {
    return crash();
  }
  for (const Action& action : step.effects.actions) {
    std::visit([this](const auto& what) { perform(what); }, action);
    if (!alive_ || trouble("crash after an action", 0.01)) {
      return crash();
    }
  }
  if (chance(0.1)) {
    check_status();
  }
}

void World::commit(const Change& change) {
  std::visit(
      Overloaded{[&](const UnitRecord& unit) { database_.units[unit.terms.id] = unit; },
                 [&](const SlotRecord& slot) { database_.slots[slot.id] = slot; },
                 [&](const ClosedUnit& closed) {
                   database_.units.erase(closed.record.terms.id);
                   if (closed.outcome != Outcome::kWithdrawn) {
                     database_.history.insert(closed.record.terms.id);
                   }
                 },
                 [](const LabAccountRecord&) {}, [](const AccountsClosed&) {}, [](const AlertChange&) {},
                 [&](const TestResult& test) {
                   database_.passed_tests.erase(test.key);
                   if (test.passed) {
                     database_.passed_tests.insert(test.key);
                   }
                 }},
      change);
}

void World::check_status() const {
  for (const SlotStatus& slot : describe(state_, now()).slots) {
    const bool folding = slot.state == SlotState::kRunning || slot.state == SlotState::kFinishing;
    require(folding || (slot.reason && !slot.reason->text.empty()), "a slot that is not folding says why");
  }
}

void World::call(std::function<Event()> serve, std::function<Event(Failure)> failed) {
  after(up_to(10s), [this, serve = std::move(serve), failed = std::move(failed)] {
    const Event lost =
        failed({Fault::kNetwork, {"502"}, chance(0.1) ? std::optional<Duration>(5min) : std::nullopt});
    const Event reply = trouble("server error", 0.15) ? lost : serve();
    if (trouble("crash in a transfer", 0.02)) {
      return crash();
    }
    after(up_to(10s), [this, event = trouble("lost reply", 0.1) ? lost : reply] { deliver(event); });
  });
}

void World::call_for(const UnitId& unit, std::function<Event()> serve) {
  call(std::move(serve), [unit](Failure failure) { return JobFailed{unit, std::move(failure)}; });
}

void World::perform(const RequestWork& action) {
  call(
      [this, slot = action.slot]() -> Event {
        if (waiting_items_.empty()) {
          return RequestFailed{slot, {Fault::kNoWork, {"no work"}}};
        }
        const UnitTerms terms{.id = "unit" + std::to_string(++offers_),
                              .type = SlotType::kGpu,
                              .core = {0x50, "url", "hash"},
                              .deadline = now().wall + kDeadline,
                              .extended = true,
                              .shareable = chance(0.8)};
        files_[terms.id].ticket = {terms, slot};
        return WorkOffered{slot, terms};
      },
      [slot = action.slot](Failure failure) {
        return RequestFailed{slot, std::move(failure)};
      });
}

void World::perform(const InstallCore& action) {
  call_for(action.unit, [id = action.unit] { return CoreInstalled{id, {.native = true}}; });
}

void World::perform(const Download& action) {
  const Slot& slot = state_.slots.at(state_.units.at(action.unit).slot);
  if (!files_.at(action.unit).claimed) {
    // Either this is the first try, straight after the device's test, or the first try never left the
    // machine.
    require(state_.units.at(action.unit).backoff.failures > 0 ||
                state_.passed_tests.contains("hash " + slot.spec->fingerprint),
            "no unit is claimed for a device that has not passed its test");
  }
  call_for(action.unit, [this, id = action.unit]() -> Event {
    UnitFiles& files = files_.at(id);
    files.claimed = true;
    if (!claims_.contains(id)) {
      if (waiting_items_.empty()) {
        return JobFailed{id, {Fault::kNoWork, {"no work"}}};
      }
      claims_[id].item = waiting_items_.extract(waiting_items_.begin()).value();
    }
    files.ticket.downloaded = true;
    return Downloaded{files.ticket.terms};
  });
}

void World::perform(const Send& action) {
  require(action.delivery != Delivery::kFailed, "a sound unit is never blamed");
  require(action.delivery != Delivery::kDumped || files_.at(action.unit).checkpoint == 0,
          "progress is never dumped");
  require(action.delivery == Delivery::kDumped || files_.at(action.unit).result,
          "only a result that exists is sent");
  require(std::ranges::count_if(state_.units,
                                [](const auto& entry) {
                                  return entry.second.phase() == engine::Phase::kSending &&
                                         entry.second.is_transferring();
                                }) == 1,
          "one upload runs at a time");
  files_.at(action.unit).ticket.delivery = action.delivery;
  const auto serve = [this, action] {
    const bool finished = action.delivery == Delivery::kFinished;
    if (const auto claim = claims_.find(action.unit);
        claim != claims_.end() && !std::exchange(claim->second.answered, true)) {
      if (finished) {
        require(files_.at(action.unit).checkpoint == kSteps, "only a whole unit is sent as finished");
        require(++credits_[claim->second.item] == 1, "no unit is counted twice");
      } else {
        waiting_items_.insert(claim->second.item);
      }
    }
    return Sent{action.unit, finished ? Outcome::kCredited : Outcome::kHandedBack};
  };
  if (action.delivery == Delivery::kDumped) {
    // A dump is given up after a few tries, and the server's timeout does the rest.
    serve();
  }
  call_for(action.unit, serve);
}

void World::perform(const CheckExpiry& action) {
  ++tally_["expiry questioned"];
  after(up_to(10s), [this, action] { deliver(ExpiryChecked{action.unit, false}); });
}

void World::perform(const LaunchCore& action) {
  for (const auto& [run, core] : cores_) {
    require(core.launch.unit != action.unit, "a unit has one core at a time");
  }
  if (action.task != Task::kSelfTest) {
    require(!files_.at(action.unit).ticket.delivery, "a result that is being sent is never overwritten");
    files_.at(action.unit).result = false;
  }
  cores_[action.run] = {action};
  check_device(action.slot);
  after(up_to(20s), [this, run = action.run] { run_core(run); });
}

void World::check_device(SlotId slot) const {
  int stepping = 0;
  bool all_shared = true;
  for (const auto& [run, core] : cores_) {
    if (core.launch.slot == slot && core.launch.task != Task::kHandBack && !core.launch.hold &&
        !core.finishing) {
      ++stepping;
      all_shared =
          all_shared && core.launch.thread_percent > 0 && files_.at(core.launch.unit).ticket.terms.shareable;
    }
  }
  require(stepping <= (all_shared ? width_ : 1),
          "only willing units share a device, under MPS, and not too many");
  if (stepping > 1) {
    ++tally_["GPU shared"];
  }
}

void World::perform(const ReleaseCore& action) {
  ++tally_["core released"];
  Core& core = cores_.at(action.run);
  core.launch.hold = false;
  check_device(core.launch.slot);
  if (core.waiting) {
    after(1ms, [this, run = action.run] { run_core(run); });
  }
}

void World::run_core(RunId run) {
  const auto found = cores_.find(run);
  if (found == cores_.end()) {
    return;
  }
  const LaunchCore launch = found->second.launch;
  Device& device = devices_.at(launch.slot);
  UnitFiles& files = files_.at(launch.unit);
  if (trouble("core killed", 0.05)) {
    end_core(run, ExitCause::kKilled, std::nullopt);
  } else if (launch.thread_percent > 0 && trouble("fault under MPS", 0.1)) {
    end_core(run, ExitCause::kExited, chance(0.5) ? CoreOutcome::kUnstable : CoreOutcome::kHostFault);
  } else if (trouble("disk full", 0.03)) {
    end_core(run, ExitCause::kExited, CoreOutcome::kDiskFull);
  } else if (launch.task == Task::kHandBack && trouble("packing failed", 0.3)) {
    end_core(run, ExitCause::kExited, CoreOutcome::kHostFault);
  } else if (launch.task != Task::kHandBack && device.broken) {
    device.caught = device.caught || launch.task == Task::kSelfTest;
    files.result = launch.task == Task::kFold;
    end_core(run, ExitCause::kExited,
             launch.task == Task::kFold ? CoreOutcome::kUnstable : CoreOutcome::kDeviceFault);
  } else if (launch.hold) {
    found->second.waiting = true;
    deliver(CoreProgressed{run, {coreapi::Phase::kHeld, files.checkpoint, kSteps, files.checkpoint}});
  } else if (launch.task == Task::kFold && files.checkpoint == kSteps &&
             !std::exchange(found->second.finishing, true)) {
    after(up_to(20s), [this, run] { run_core(run); });
    deliver(CoreProgressed{run, {coreapi::Phase::kFinishing, kSteps, kSteps, kSteps}});
  } else if (launch.task != Task::kFold || files.checkpoint == kSteps) {
    files.result = files.result || launch.task != Task::kSelfTest;
    end_core(run, ExitCause::kExited, CoreOutcome::kFinished);
  } else if (files.checkpoint > 0 && trouble("core hung", 0.02)) {
    found->second.hung = true;
    deliver(CoreProgressed{run, {coreapi::Phase::kStepping, files.checkpoint, kSteps, files.checkpoint}});
  } else {
    ++files.checkpoint;
    after(up_to(4min), [this, run] { run_core(run); });
    deliver(CoreProgressed{run, {coreapi::Phase::kStepping, files.checkpoint, kSteps, files.checkpoint}});
  }
}

void World::end_core(RunId run, ExitCause cause, std::optional<CoreOutcome> outcome) {
  const auto core = cores_.extract(run);
  if (!core) {
    return;
  }
  CoreExited exit{.run = run, .cause = cause, .has_result = files_.at(core.mapped().launch.unit).result};
  if (outcome) {
    exit.verdict = {*outcome, "simulated"};
  }
  deliver(exit);
}

void World::perform(const StopCore& action) {
  if (!cores_.at(action.run).hung) {
    after(up_to(2s),
          [this, run = action.run] { end_core(run, ExitCause::kExited, CoreOutcome::kInterrupted); });
  }
}

void World::perform(const KillCore& action) {
  after(1ms, [this, run = action.run] { end_core(run, ExitCause::kKilled, std::nullopt); });
}

void World::perform(const RemoveUnitFiles& action) {
  const auto claim = claims_.find(action.unit);
  require(claim == claims_.end() || claim->second.answered, "a unit is deleted only on the server's word");
  files_.erase(action.unit);
}

void World::perform(const Exit& /*action*/) {
  require(cores_.empty(), "the daemon exits only after its cores");
  alive_ = false;
}

}  // namespace pleat::sim
