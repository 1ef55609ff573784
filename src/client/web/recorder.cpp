#include "pleat/client/web/recorder.h"

#include <algorithm>
#include <variant>

namespace pleat::web {
namespace {

constexpr Duration kLongestInterval = Duration(std::chrono::days(1)) / Recorder::kMaxSamples;

}  // namespace

Speed speed_of(const engine::Status& status, engine::SlotId slot) {
  Speed speed;
  for (const engine::UnitStatus& unit : status.units) {
    if (unit.running && unit.record.slot == slot) {
      speed.ns_per_day += unit.record.ns_per_day;
      speed.points_per_day += unit.points_per_day;
    }
  }
  return speed;
}

void Recorder::count(const engine::Event& event, const engine::Effects& effects) {
  if (const auto* progressed = std::get_if<engine::CoreProgressed>(&event)) {
    count_steps(*progressed);
  } else if (const auto* opened = std::get_if<engine::CoreOpened>(&event);
             opened != nullptr && runs_.contains(opened->run)) {
    for (const coreapi::Fallback& fallback : opened->opened.fallbacks) {
      ++counters_.fallbacks[{runs_[opened->run].slot, fallback.platform}];
    }
  } else if (const auto* exited = std::get_if<engine::CoreExited>(&event)) {
    runs_.erase(exited->run);
    // No step may follow for hours, and the chart must not end at full speed.
    next_sample_ = {};
  } else if (const auto* failed = std::get_if<engine::LaunchFailed>(&event)) {
    runs_.erase(failed->run);
  }
  for (const engine::Action& action : effects.actions) {
    if (const auto* launch = std::get_if<engine::LaunchCore>(&action);
        launch != nullptr && launch->task == coreapi::Task::kFold) {
      runs_[launch->run] = {launch->slot};
    }
  }
  for (const engine::Change& change : effects.changes) {
    if (const auto* closed = std::get_if<engine::ClosedUnit>(&change)) {
      ++counters_.units[closed->outcome];
      ++counters_.closed_units;
      counters_.credit += closed->credit;
    }
  }
}

void Recorder::count_steps(const engine::CoreProgressed& event) {
  const auto found = runs_.find(event.run);
  if (found == runs_.end() || event.progress.total_steps <= 0) {
    return;
  }
  Run& run = found->second;
  const std::int64_t step = std::clamp<std::int64_t>(event.progress.step, 0, INT32_MAX * std::int64_t{1000});
  // A jump while the core gets ready is its checkpoint being loaded.
  if (run.step) {
    counters_.steps[run.slot] += std::max<std::int64_t>(0, step - *run.step);
  }
  run.step = event.progress.phase >= coreapi::Phase::kStepping ? std::optional(step) : std::nullopt;
}

void Recorder::sample(const engine::Status& status, engine::Now now) {
  // Times must rise, also when the clock is set back.
  std::erase_if(samples_, [&](const Sample& sample) { return sample.time >= now.wall; });
  if (samples_.size() >= kMaxSamples && interval_ < kLongestInterval) {
    interval_ = std::min(2 * interval_, kLongestInterval);
    std::erase_if(samples_, [odd = true](const Sample& /*sample*/) mutable { return odd = !odd; });
  } else if (samples_.size() >= kMaxSamples) {
    samples_.erase(samples_.begin());
  }
  Sample& sample = samples_.emplace_back(Sample{now.wall});
  for (const engine::SlotStatus& slot : status.slots) {
    sample.readings.push_back(
        {slot.id, static_cast<float>(speed_of(status, slot.id).ns_per_day), slot.temperature_c});
  }
  next_sample_ = now.mono + interval_;
}

}  // namespace pleat::web
