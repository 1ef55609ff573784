#include "pleat/client/daemon/daemon.h"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "pleat/base/overloaded.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/engine/engine.h"
#include "pleat/client/engine/names.h"
#include "pleat/client/runner/launcher.h"
#include "pleat/client/runner/membership.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/client/store/database.h"
#include "pleat/host/machine/system.h"
#include "pleat/system/io/file_lock.h"
#include "pleat/system/io/ownership.h"
#include "pleat/system/sandbox/sandbox.h"

#include "banner.h"
#include "device_watch.h"
#include "live_options.h"
#include "part.h"
#include "run_mode.h"
#include "work/lab_watch.h"
#include "work/network_jobs.h"
#include "work/supervisor.h"

namespace pleat::daemon {
namespace {

using namespace std::chrono_literals;

/// A transfer stops at once. A probe or an installation may not, and is safe to abandon.
constexpr Duration kPatienceWithJobs = 3s;

engine::Now now() {
  return {mono_now(), wall_now()};
}

io::FileLock lock(const runner::DataDirectory& data) {
  make_directories(data.root);
  std::optional<io::FileLock> held = io::FileLock::try_acquire(data.lock());
  if (!held) {
    throw Error("{} is in use by another pleatd ({}). Stop that one, or choose another data-directory",
                data.root.string(), io::FileLock::holder(data.lock()));
  }
  return *std::move(held);
}

/// Root must leave nothing there that the folder's user cannot change. Earlier releases did.
void settle_ownership(const runner::DataDirectory& data, const fs::path& log_file, const RunMode& mode) {
  std::error_code barred;
  io::become_owner_of(mode.folds() || fs::exists(data.database(), barred) ? data.database() : data.root);
  std::vector<fs::path> files{data.lock(),   data.database(), data.work(), data.cores(),
                              data.caches(), data.scratch(),  data.labs()};
  if (log_file.parent_path() == data.root) {
    files.push_back(log_file);
  }
  files.insert(files.end(), fs::directory_iterator(data.work(), barred), {});
  if (const auto held = std::ranges::find_if(files, io::is_held_by_root);
      held != files.end() && !io::belongs_to_root(data.root)) {
    throw Error(
        "{0} belongs to root, as a run with sudo can leave it. Give it back with: sudo chown -R "
        "--reference={1} {1}",
        held->string(), data.root.string());
  }
}

/// The database has a unit's progress, and its ticket the rest.
std::vector<engine::UnitRecord> stored_units(const runner::DataDirectory& data) {
  const store::Database database(data.database());
  make_directories(data.work());
  return runner::recover_units(data, database.restored().units,
                               [&](const engine::UnitId& id) { return database.is_closed(id); }, {})
      .units;
}

/// Logs how cores are confined, and returns why none may run, if that is so.
std::optional<engine::Reason> check_sandbox(config::SandboxMode mode) {
  const sandbox::Support support = sandbox::sandbox_support();
  if (mode == config::SandboxMode::kOff) {
    log::warning("Cores are not confined, since sandbox is off. Set it to auto");
  } else if (support.sufficient()) {
    log::info("Sandbox: {}", support.describe());
  } else {
    log::warning("Sandbox: {}. {}", support.describe(), support.fix());
  }
  return runner::sandbox_refusal(mode);
}

engine::Reason lost_pauses() {
  return {"the damaged database may have held a pause, so every slot is paused",
          "Run pleatctl unpause to fold"};
}

class Daemon : public control::Backend {
 public:
  Daemon(const config::Config& config, const RunMode& mode)
      : options_(loop_, config, slots_, [this] { reconfigure(); }),
        data_{options_.settings()->data_directory},
        cores_(data_),
        services_{
            [this] { return options_.settings(); },
            data_,
            [this] { return options_.labs(); },
            loop_,
            workers_,
            cores_,
            [this](engine::Event event) { loop_.post([this, event = std::move(event)] { submit(event); }); },
            exit_code_},
        database_(data_.database()),
        sandbox_refusal_(check_sandbox(options_.settings()->sandbox)),
        network_jobs_(services_, database_.closed_count() + 1),
        supervisor_(services_),
        devices_(
            services_, [this] { return lacks_device(); },
            [this](const host::Inventory& found) { on_devices(found); }),
        timer_(loop_, [this] { submit(engine::Tick{}); }),
        folds_(mode.folds()) {
    std::random_device entropy;
    state_.random = std::uint64_t{entropy()} << 32 | entropy();
    parts_.push_back(make_run_mode(services_, *this, mode));
    parts_.push_back(make_lab_watch(services_, *this, supervisor_));
    if (folds_) {
      // A job's time runs, and it may be stopped, before the devices are known.
      state_.policy = options_.policy();
      for (const auto make : {make_saved_pause, make_command_sockets, make_desktop, make_web, make_service,
                              make_housekeeping, make_lab_news, make_webhook}) {
        parts_.push_back(make(services_, *this));
      }
    }
  }

  /// The jobs use the other members, so they end first.
  ~Daemon() override {
    if (!workers_.stop(kPatienceWithJobs)) {
      std::_Exit(std::uncaught_exceptions() > 0 ? 1 : exit_code_);
    }
  }

  int run() {
    loop_.on(io::Notice::kStopRequested, [this] { submit(engine::Shutdown{}); });
    loop_.on(io::Notice::kReloadRequested, [this] { options_.reload(); });
    restore();
    if (folds_) {
      devices_.probe();
    }
    loop_.run();
    return exit_code_;
  }

  engine::Status status() const override {
    engine::Status status = engine::describe(state_, now());
    status.problems = ticket_problems_;
    if (database_.restored().pauses_lost && !unpaused_) {
      status.problems.push_back(lost_pauses());
    }
    for (const auto& [id, totals] : database_.totals()) {
      status.totals += totals;
      for (engine::LabStatus& lab : status.labs) {
        lab.totals = lab.spec.id == id ? totals : lab.totals;
      }
    }
    options_.annotate(status);
    for (const std::unique_ptr<Part>& part : parts_) {
      part->annotate(status);
    }
    return status;
  }

  config::Editor& options() override { return options_; }
  std::vector<engine::ClosedUnit> history(std::size_t limit) const override {
    return database_.history(limit);
  }
  const host::Inventory& inventory() const override { return inventory_; }
  const std::map<engine::SlotId, engine::PlannedSlot>& planned_slots() const override { return slots_; }
  fs::path unit_folder(const engine::UnitId& unit) const override { return data_.unit(unit); }

  void submit(const engine::Event& event) override {
    if (const auto* set = std::get_if<engine::SetIntent>(&event)) {
      unpaused_ = unpaused_ || set->intent != engine::Intent::kPause;
    }
    engine::Step step = engine::step(std::move(state_), event, now());
    state_ = std::move(step.state);
    database_.commit(step.effects.changes);
    for (const engine::Action& action : step.effects.actions) {
      perform(action);
    }
    step.effects.wake_at ? timer_.set(*step.effects.wake_at) : timer_.cancel();
    for (const std::unique_ptr<Part>& part : parts_) {
      part->on_step(event, step.effects);
    }
  }

 private:
  runner::IsClosed is_closed() const {
    return [this](const engine::UnitId& id) { return database_.is_closed(id); };
  }

  void restore() {
    engine::Restored restored = database_.restored();
    runner::Recovered recovered = runner::recover_units(data_, restored.units, is_closed(), options_.labs());
    const std::vector<engine::UnitRecord> stored = std::exchange(restored.units, std::move(recovered.units));
    ticket_problems_ = std::move(recovered.problems);
    for (const engine::Reason& problem : ticket_problems_) {
      log::warning("{}", engine::to_string(problem));
    }
    if (restored.pauses_lost) {
      log::warning("{}", engine::to_string(lost_pauses()));
    }
    std::vector<engine::Change> gone;
    for (const engine::UnitRecord& unit : stored) {
      if (!fs::exists(data_.ticket(unit.terms.id))) {
        gone.emplace_back(engine::ClosedUnit{unit, engine::Outcome::kWithdrawn});
      }
    }
    database_.commit(gone);
    submit(restored);
  }

  void on_devices(const host::Inventory& inventory) {
    log_devices(inventory);
    inventory_ = inventory;
    probed_ = true;
    configure();
  }

  void reconfigure() {
    if (folds_) {
      devices_.on_options_changed();
      configure();
    }
  }

  void configure() {
    if (!inventory_.gpus.empty() && !services_.settings()->labs.empty() &&
        !std::exchange(asked_for_gpu_list_, true)) {
      network_jobs_.refresh_gpu_list([this] { devices_.probe(); });
    }
    if (probed_) {
      plan();
    }
    for (const std::unique_ptr<Part>& part : parts_) {
      part->on_configured();
    }
  }

  void plan() {
    engine::Configured configured{options_.policy()};
    slots_.clear();
    const host::System system = host::describe_system();
    for (engine::PlannedSlot& slot : engine::plan_slots(*services_.settings(), inventory_, system.usable_cpus,
                                                        state_.slots, system.total_memory_bytes)) {
      if (sandbox_refusal_) {
        slot.spec.unavailable = sandbox_refusal_;
      }
      configured.slots.push_back(slot.spec);
      slots_[slot.spec.id] = std::move(slot);
    }
    submit(configured);
  }

  /// A slot that has been deleted may still have a core to run, to pack its unit.
  engine::PlannedSlot planned(engine::SlotId id) const {
    const auto found = slots_.find(id);
    return found != slots_.end() ? found->second : engine::PlannedSlot{.spec = {.id = id}, .cpus = 1};
  }

  bool lacks_device() const {
    return std::ranges::any_of(status().slots, [](const engine::SlotStatus& slot) {
      return slot.type == engine::SlotType::kGpu &&
             (slot.state == engine::SlotState::kDisabled || slot.state == engine::SlotState::kFailed);
    });
  }

  void perform(const engine::Action& action) {
    std::visit(
        Overloaded{
            [this](const engine::RequestWork& request) {
              network_jobs_.start(request, planned(request.slot));
            },
            [this](const engine::LaunchCore& launch) { supervisor_.launch(launch, planned(launch.slot)); },
            [this](const engine::ReleaseCore& release) { supervisor_.release(release.run); },
            [this](const engine::ThrottleCore& throttle) {
              supervisor_.throttle(throttle.run, throttle.percent);
            },
            [this](const engine::StopCore& stop) { supervisor_.stop(stop.run); },
            [this](const engine::KillCore& kill) { supervisor_.kill(kill.run); },
            [this](const engine::RemoveUnitFiles& remove) { runner::tidy([&] { remove_files(remove); }); },
            [this](const engine::PruneCores& prune) {
              cores_.keep_only(prune.keep);
              remove_later([this] { cores_.prune(); });
            },
            [this](const engine::RemoveLab& remove) {
              loop_.post([this, remove] { remove_lab(remove.lab); });
            },
            [this](const engine::ProbeDevices&) { devices_.probe(); },
            [](const engine::Log& line) { log::write(line.level, line.text); },
            [this](const engine::Exit& exit) {
              exit_code_ = std::max(exit_code_, static_cast<int>(exit.code));
              loop_.stop();
            },
            [this](const auto& job) { network_jobs_.start(job); }},
        action);
  }

  void remove_files(const engine::RemoveUnitFiles& remove) {
    if (remove.keep_evidence) {
      runner::keep_evidence(data_, remove.unit, is_closed());
    }
    runner::spend_ticket(data_, remove.unit);
    remove_later([this, unit = remove.unit] { runner::remove_unit(data_, unit); });
  }

  /// The options go last, so that the next start finishes what a kill has cut short.
  void remove_lab(const engine::LabId& id) {
    const runner::Labs labs = options_.labs();
    const auto lab = std::ranges::find(labs, id, &runner::Lab::id);
    // A unit whose ticket is damaged may be this lab's, and would need its key.
    if (lab == labs.end() || lab->leaving == config::Leaving::kNo || !ticket_problems_.empty()) {
      return;
    }
    const bool key_is_needed = std::ranges::any_of(
        state_.units, [&](const auto& entry) { return !network_jobs_.has_own_key(entry.second.terms); });
    try {
      config::require_secrets_in_file(options_.config(), lab->name);
      runner::remove_lab_data(data_, *lab, cores_, key_is_needed);
      network_jobs_.forget_key(*lab);
      options_.edit({config::DeleteLab{lab->name}}, config::Reach::kLocal);
      runner::remove_certificates(*lab, *options_.settings());
      log::info("Left {}, and removed its cores and its key", lab->name);
    } catch (const std::runtime_error& error) {
      log::warning("Cannot finish leaving {}: {}. Mend that, and restart pleatd", lab->name, error.what());
    }
  }

  /// A large folder takes too long for the loop.
  void remove_later(std::function<void()> removal) {
    workers_.start([removal = std::move(removal)](const std::stop_token&) { runner::tidy(removal); });
  }

  io::EventLoop loop_;
  io::Workers workers_;
  std::map<engine::SlotId, engine::PlannedSlot> slots_;
  LiveOptions options_;
  int exit_code_ = 0;
  runner::DataDirectory data_;
  runner::CoreCache cores_;
  Services services_;
  store::Database database_;
  std::optional<engine::Reason> sandbox_refusal_;
  std::vector<engine::Reason> ticket_problems_;
  bool unpaused_ = false;
  engine::State state_;
  host::Inventory inventory_;
  bool probed_ = false;
  bool asked_for_gpu_list_ = false;
  NetworkJobs network_jobs_;
  Supervisor supervisor_;
  DeviceWatch devices_;
  io::Timer timer_;
  bool folds_;
  std::vector<std::unique_ptr<Part>> parts_;
};

}  // namespace

void check(const config::Config& config) {
  runner::load_labs(config::to_settings(config));
}

int run(const config::Config& config, const RunMode& mode) {
  const config::Settings settings = config::to_settings(config);
  const runner::DataDirectory data{settings.data_directory};
  const runner::Labs labs = runner::load_labs(settings);
  settle_ownership(data, settings.log.file, mode);
  const io::FileLock held = lock(data);
  if (mode.kind == RunMode::Kind::kList) {
    print_units(stored_units(data));
    return 0;
  }
  io::survive_failed_writes();
  io::outlive_terminal();

  log::open(settings.log);
  log_banner(config, settings);
  if (const std::optional<engine::Reason> idle =
          engine::to_policy(settings, runner::ids_of(labs)).cannot_fetch) {
    log::warning("Not fetching work: {}. {}", idle->text, idle->remedy);
  }
  try {
    runner::tidy([&] { remove_tree(data.scratch()); });
    for (const fs::path& folder : {data.work(), data.cores(), data.caches(), data.scratch()}) {
      make_directories(folder);
    }
    Daemon daemon(config, mode);
    const int exit_code = daemon.run();
    log::info("Clean exit");
    return exit_code;
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    throw;
  }
}

}  // namespace pleat::daemon
