#include "engine/stage_queue.h"

#include <algorithm>

#include "support.h"

namespace pleat::fast {
namespace {

constexpr std::size_t kMostKnownBatches = 64;

bool is_evaluation(const Stage& stage) {
  return std::holds_alternative<Evaluation>(stage);
}

bool begins_list(const Stage& stage) {
  return is_evaluation(stage) && std::get<Evaluation>(stage).rebuilds;
}

}  // namespace

StageQueue::StageQueue(Device& device, Card& card)
    // On the fastest cards that is about 3 ms of work.
    : device_(device), card_(card), stride_(std::max(1, 250'000 / (card.arrays().atoms + 20'000))) {}

void StageQueue::push(const Stage& stage) {
  if (!open_.empty() && (begins_list(stage) || open_.size() == kLongestBatch)) {
    const Device::Scope scope(device_);
    submit(begins_list(stage) && begins_list(open_.front()));
    if (running_.size() >= 2 * stride_) {
      wait_until_left(stride_);
    }
  }
  open_.push_back(stage);
}

void StageQueue::finish() {
  if (open_.empty() && running_.empty()) {
    return;
  }
  const Device::Scope scope(device_);
  submit(false);
  wait_until_left(0);
  check(card_.read_control());
  device_.clear(&card_.arrays().control->evaluations, 1);
  evaluations_ = 0;
}

void StageQueue::submit(bool is_whole) {
  if (spare_.empty()) {
    spare_.push_back({.begun = Device::make_event(), .done = Device::make_event()});
  }
  Batch batch = std::move(spare_.back());
  spare_.pop_back();
  batch.stages = std::exchange(open_, {});
  batch.is_whole = is_whole;
  launch(std::move(batch));
}

void StageQueue::launch(Batch batch) {
  card_.load_globals(batch.stages);
  batch.trial.reset();
  if (!batch.is_whole || !launch_as_graph(batch)) {
    card_.launch(batch.stages);
  }
  device_.record(batch.done);
  running_.push_back(std::move(batch));
}

bool StageQueue::launch_as_graph(Batch& batch) {
  const auto known = std::ranges::find(known_, batch.stages, &KnownBatch::stages);
  if (known == known_.end()) {
    known_.push_front({batch.stages, std::make_shared<GraphTrial>(card_.plans().size())});
    known_.resize(std::min(known_.size(), kMostKnownBatches));
    return false;
  }
  batch.plan = known->trial->next();
  Graph& graph = known->trial->graph(batch.plan);
  if (!graph) {
    device_.begin_capture();
    card_.launch(batch.stages, card_.plans().at(batch.plan));
    graph = device_.end_capture();
  }
  if (!known->trial->is_decided()) {
    batch.trial = known->trial;
    device_.record(batch.begun);
  }
  device_.launch(graph);
  counts_.graph_launches += 1;
  return true;
}

void StageQueue::wait_until_left(std::size_t batches) {
  while (running_.size() > batches) {
    Device::wait(running_[running_.size() - batches - 1].done);
    if (*static_cast<volatile int*>(card_.arrays().alarm) != 0) {
      recover();
      continue;
    }
    for (; running_.size() > batches; running_.pop_front()) {
      Batch& batch = running_.front();
      evaluations_ += std::ranges::count_if(batch.stages, is_evaluation);
      if (batch.trial) {
        batch.trial->record(batch.plan, Device::milliseconds_between(batch.begun, batch.done));
      }
      spare_.push_back(std::move(batch));
    }
  }
}

void StageQueue::recover() {
  Control control = card_.read_control();
  check(control);
  // Drops all that came before the evaluation that halted.
  std::deque<Batch> skipped = std::exchange(running_, {});
  for (unsigned passed = control.evaluations - evaluations_;;) {
    std::vector<Stage>& stages = skipped.at(0).stages;
    const auto halted = std::ranges::find_if(
        stages, [&](const Stage& stage) { return is_evaluation(stage) && passed-- == 0; });
    if (stages.erase(stages.begin(), halted); !stages.empty()) {
      break;
    }
    spare_.push_back(std::move(skipped.front()));
    skipped.pop_front();
  }
  evaluations_ = control.evaluations;
  skipped.front().is_whole = false;
  std::get<Evaluation>(skipped.front().stages.front()).rebuilds = false;

  control.halted = 0;
  card_.write_control(control);
  card_.discard_evaluation();
  if (control.list.overflow > 0) {
    counts_.overflows += 1;
    known_.clear();
    card_.grow_lists(control.list.overflow);
    card_.launch({Rebuild{RebuildReason::kRepeat}, Pass{.publishes = true}});
  } else {
    counts_.early_rebuilds += 1;
    card_.launch({Pass{.sets_references = true}, Rebuild{RebuildReason::kEarly}});
  }
  for (Batch& batch : skipped) {
    launch(std::move(batch));
  }
}

void StageQueue::check(const Control& control) {
  if (control.fault == Fault::kNone) {
    return;
  }
  running_.clear();
  switch (control.fault) {
    case Fault::kSmallBox:
      lack("boxes that are barely twice as wide as the cutoff, as this one has become");
    case Fault::kTooDense:
      lack("room for thousands of atoms in one place");
    case Fault::kHugeCharge:
      lack("room for charges as large as the parameter offsets have made them");
    case Fault::kConstraints:
      throw OpenMM::OpenMMException("The constraints cannot be satisfied");
    case Fault::kHugeForce:
      throw OpenMM::OpenMMException("The force on a particle is blowing up");
    default:
      throw OpenMM::OpenMMException("Particle coordinate is NaN");
  }
}

}  // namespace pleat::fast
