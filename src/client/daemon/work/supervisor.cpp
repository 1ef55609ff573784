#include "supervisor.h"

#include "pleat/base/text.h"
#include "pleat/client/runner/lab_statements.h"
#include "pleat/client/runner/unit_files.h"
#include "pleat/contracts/coreapi/exit_code.h"
#include "pleat/host/sensors/power_supply.h"

namespace pleat::daemon {
namespace {

constexpr Duration kEvictionPatience = std::chrono::seconds(10);
constexpr Duration kRevokedPatience = std::chrono::seconds(15);

runner::Lab lab_as_it_stands(const Services& services, const engine::LabId& id) {
  return runner::with_latest_keys(services.data, runner::find_lab(services.data, id, services.labs()));
}

}  // namespace

Supervisor::Supervisor(const Services& services) : services_(services) {
  services.loop.on(io::Notice::kChildEnded, [this] { reap(); });
}

fs::path Supervisor::scratch_of(engine::RunId run) const {
  return services_.data.scratch() / fmt::format("{}-{}", io::process_id(), run);
}

/// One for each card, so that a fault stays on its card, and only while cores use it, so that a pause frees
/// the card.
std::shared_ptr<Mps> Supervisor::mps_for(const engine::PlannedSlot& slot) const {
  for (const auto& [run, entry] : entries_) {
    if (entry.mps && entry.mps->gpu_uuid() == slot.gpu.value().uuid) {
      return entry.mps;
    }
  }
  return std::make_shared<Mps>(services_.loop, services_.settings()->mps_control, slot.gpu.value().uuid);
}

void Supervisor::launch(const engine::LaunchCore& action, const engine::PlannedSlot& slot) {
  Entry& entry = entries_[action.run];
  entry.action = action;
  try {
    entry.mps = action.thread_percent > 0 ? mps_for(slot) : nullptr;
  } catch (const std::exception& error) {
    end(action.run, engine::LaunchFailed{action.run, runner::to_failure(error)});
    return;
  }
  services_.workers.start([this, action, slot = slot, mps = entry.mps ? entry.mps->sockets() : fs::path()](
                              const std::stop_token&) mutable {
    try {
      const std::shared_ptr<const config::Settings> settings = services_.settings();
      if (!slot.blocking_sync) {
        slot.blocking_sync = host::read_power_supply(settings->sysfs_root).has_battery;
      }
      const runner::LaunchContext context{services_.data,
                                          services_.cores,
                                          lab_as_it_stands(services_, action.lab),
                                          settings->sandbox,
                                          settings->sandbox_read_paths,
                                          settings->config_files,
                                          mps};
      // The loop's thread starts it, since a child dies with the thread that made it.
      services_.loop.post([this, job = runner::prepare_launch(context, action, slot,
                                                              scratch_of(action.run))] { start(job); });
    } catch (const std::exception& error) {
      services_.loop.post([this, failed = engine::LaunchFailed{action.run, runner::to_failure(error)}] {
        end(failed.run, failed);
      });
    }
  });
}

void Supervisor::start(const runner::CoreJob& job) {
  Entry& entry = entries_.at(job.run);
  if (entry.stop_wanted) {
    end(job.run, engine::CoreExited{.run = job.run, .code = coreapi::kInterrupted});
    return;
  }
  try {
    entry.native = job.native;
    entry.process = std::make_unique<runner::CoreProcess>(services_.loop, job, services_.emit);
  } catch (const Error& error) {
    end(job.run, engine::LaunchFailed{
                     job.run,
                     {engine::Fault::kHost,
                      {error.what(), "Check that the data directory's file system allows programs to run"}}});
    return;
  }
  if (entry.usage_percent < 100) {
    entry.process->throttle(entry.usage_percent);
  }
  if (entry.released) {
    entry.process->release();
  }
  const std::string& label = entry.action.label;
  if (entry.action.task == coreapi::Task::kSelfTest) {
    log::info("{}Testing the device with the core", label);
  } else {
    log::info("{}Running FahCore: {} {}", label, job.process.program.string(),
              join(job.process.arguments, " "));
    log::info("{}Started FahCore on PID {}", label, entry.process->pid());
  }
}

void Supervisor::release(engine::RunId run) {
  if (const auto found = entries_.find(run); found != entries_.end()) {
    found->second.released = true;
    if (found->second.process) {
      found->second.process->release();
    }
  }
}

void Supervisor::throttle(engine::RunId run, int percent) {
  if (const auto found = entries_.find(run); found != entries_.end()) {
    found->second.usage_percent = percent;
    if (found->second.process) {
      found->second.process->throttle(percent);
    }
  }
}

void Supervisor::stop(engine::RunId run) {
  if (const auto found = entries_.find(run); found != entries_.end()) {
    found->second.stop_wanted = true;
    if (found->second.process) {
      found->second.process->stop();
    }
  }
}

void Supervisor::kill(engine::RunId run) {
  const auto found = entries_.find(run);
  if (found == entries_.end() || !found->second.process) {
    return;
  }
  if (!found->second.mps) {
    found->second.process->kill();
    return;
  }
  services_.workers.start([this, run, eviction = found->second.mps->eviction(found->second.process->pid())](
                              const std::stop_token&) {
    runner::tidy([&] { io::run_captured(eviction, kEvictionPatience); });
    services_.loop.post([this, run] {
      if (const auto still = entries_.find(run); still != entries_.end()) {
        still->second.process->kill();
      }
    });
  });
}

void Supervisor::stop_revoked_cores() {
  for (auto& [run, entry] : entries_) {
    try {
      if (entry.revocation ||
          !services_.cores.is_revoked(entry.action.core, lab_as_it_stands(services_, entry.action.lab))) {
        continue;
      }
      entry.revocation = std::make_unique<io::Timer>(services_.loop, [this, id = run] { kill(id); });
      entry.revocation->set(mono_now() + kRevokedPatience);
      stop(run);
    } catch (const std::exception& error) {
      log::warning("{}Cannot tell whether the core is revoked: {}", entry.action.label, error.what());
    }
  }
}

void Supervisor::reap() {
  std::erase_if(quitting_, [](const std::shared_ptr<Mps>& mps) { return mps->has_ended(); });
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto& [run, entry] = *next++;
    std::optional<engine::Event> event = entry.process ? entry.process->poll_exit() : std::nullopt;
    if (auto* exit = event ? std::get_if<engine::CoreExited>(&*event) : nullptr) {
      const std::optional<std::string> defect = runner::result_defect(services_.data, entry.action.unit);
      exit->has_result = !defect;
      exit->result_is_finished = !defect && runner::has_finished_result(services_.data, entry.action.unit);
      if (defect && exit->code == coreapi::kFinishedUnit && entry.action.task != coreapi::Task::kSelfTest) {
        exit->last_words = *defect;
      }
      // Such a core's self-test is --info, whose success is 0.
      if (entry.action.task == coreapi::Task::kSelfTest && !entry.native && exit->code == 0) {
        exit->verdict = coreapi::Verdict{coreapi::Outcome::kFinished};
      }
    }
    if (event) {
      end(run, *std::move(event));
    }
  }
}

void Supervisor::end(engine::RunId run, engine::Event last_event) {
  if (const std::shared_ptr<Mps>& mps = entries_.at(run).mps; mps.use_count() == 1) {
    mps->stop();
    quitting_.push_back(mps);
  }
  if (entries_.at(run).revocation) {
    last_event = engine::LaunchFailed{run, runner::revoked_core()};
  }
  entries_.erase(run);
  services_.emit(std::move(last_event));
  runner::tidy([&] { remove_tree(scratch_of(run)); });
}

}  // namespace pleat::daemon
