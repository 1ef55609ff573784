#include "run_mode.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/engine/names.h"
#include "pleat/system/io/process.h"

namespace pleat::daemon {
namespace {

bool is_leaving(const engine::UnitStatus& unit) {
  return unit.record.phase() == engine::Phase::kSending ||
         unit.record.delivery() == engine::Delivery::kDumped;
}

class RunModePart : public Part {
 public:
  RunModePart(const Services& services, control::Backend& backend, RunMode mode)
      : services_(services), backend_(backend), mode_(std::move(mode)) {
    if (mode_.lifeline) {
      hold_lifeline(*mode_.lifeline);
    }
    if (mode_.kind == RunMode::Kind::kFinish) {
      services_.emit(engine::SetIntent{.intent = engine::Intent::kFinish});
    } else if (!mode_.folds()) {
      services_.loop.post([this] { start_sending(); });
    }
  }

  /// Each result gets one try, and the exit code says whether any is left.
  void on_step(const engine::Event& /*event*/, const engine::Effects& /*effects*/) override {
    if (!sending_) {
      return;
    }
    const std::vector<engine::UnitStatus> units = backend_.status().units;
    if (std::ranges::none_of(units, [](const auto& unit) { return is_leaving(unit) && !unit.trouble; })) {
      sending_ = false;
      services_.exit_code = std::ranges::any_of(units, is_leaving) ? 1 : 0;
      services_.emit(engine::Shutdown{});
    }
  }

 private:
  void hold_lifeline(int pid) {
    OsHandle process;
    try {
      process = io::watch_process(pid);
    } catch (const SystemError& error) {
      throw Error("--lifeline {}", error.what());
    }
    lifeline_.emplace(
        services_.loop, std::move(process), [](std::string_view) {},
        [this, pid] {
          log::info("Process {}, the lifeline, has ended", pid);
          services_.emit(engine::Shutdown{});
        });
  }

  void start_sending() {
    if (mode_.kind == RunMode::Kind::kDump) {
      dump(to_lower(mode_.unit));
    }
    sending_ = true;
    engine::Policy policy = engine::to_policy(*services_.settings(), runner::ids_of(services_.labs()));
    policy.batch = {};
    policy.tends_alerts = false;
    backend_.submit(engine::Configured{policy});
  }

  void dump(std::string_view name) {
    const std::optional<int> number = parse_number<int>(name.substr(name.starts_with("wu") ? 2 : 0));
    bool found = name == "all";
    for (const engine::UnitStatus& unit : backend_.status().units) {
      if (name == "all" || unit.record.queue_id == number) {
        found = true;
        backend_.submit(engine::GiveUp{unit.record.terms.id, engine::Delivery::kDumped});
      }
    }
    if (!found) {
      throw Error("there is no unit '{}'; pleatd --queue-info lists them", printable(name, 80));
    }
  }

  const Services& services_;
  control::Backend& backend_;
  RunMode mode_;
  bool sending_ = false;
  std::optional<io::Stream> lifeline_;
};

}  // namespace

std::unique_ptr<Part> make_run_mode(const Services& services, control::Backend& backend,
                                    const RunMode& mode) {
  return std::make_unique<RunModePart>(services, backend, mode);
}

void print_units(std::vector<engine::UnitRecord> units) {
  std::ranges::sort(units, {}, &engine::UnitRecord::queue_id);
  for (const engine::UnitRecord& unit : units) {
    const engine::Coordinates& at = unit.terms.coordinates;
    fmt::print("WU{:02} FS{:02} {} project:{} run:{} clone:{} gen:{} step:{} deadline:{}\n", unit.queue_id,
               unit.slot, engine::kPhaseNames.of(unit.phase()), at.project, at.run, at.clone, at.gen,
               unit.checkpoint_step, format_iso(unit.terms.deadline));
  }
  if (units.empty()) {
    fmt::print("There are no units\n");
  }
}

}  // namespace pleat::daemon
