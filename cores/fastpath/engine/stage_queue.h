// Keeps the card some milliseconds behind the host, and takes it up again where it has halted.
#pragma once

#include <deque>
#include <vector>

#include "engine/card.h"
#include "engine/graph_trial.h"

namespace pleat::fast {

/// Stages go to the card in batches, each the life of one list. A batch that recurs becomes a CUDA graph.
///
/// When the host notices a halt makes no difference to the result: the card has stood still since, and goes
/// on with the very stages that it skipped.
class StageQueue {
 public:
  struct Counts {
    long long early_rebuilds = 0;
    long long overflows = 0;
    long long graph_launches = 0;
  };

  StageQueue(Device& device, Card& card);

  /// May launch earlier stages, and sleep until the card has caught up.
  void push(const Stage& stage);
  /// Waits until every stage has run. This and push() throw if the simulation has gone wrong, and then drop
  /// what is left.
  void finish();
  const Counts& counts() const { return counts_; }

 private:
  struct Batch {
    std::vector<Stage> stages;
    /// Only a whole life of a list is likely to recur.
    bool is_whole = false;
    Event begun{nullptr, nullptr};
    Event done{nullptr, nullptr};
    /// The trial that waits for this launch's time, if any.
    std::shared_ptr<GraphTrial> trial;
    std::size_t plan = 0;
  };

  struct KnownBatch {
    std::vector<Stage> stages;
    std::shared_ptr<GraphTrial> trial;
  };

  void submit(bool is_whole);
  void launch(Batch batch);
  bool launch_as_graph(Batch& batch);
  void wait_until_left(std::size_t batches);
  void recover();
  void check(const Control& control);

  Device& device_;
  Card& card_;
  /// The host sleeps while the card works off this many batches, and leaves it as many more.
  std::size_t stride_;
  std::vector<Stage> open_;
  std::deque<Batch> running_;
  /// The card's count of evaluations before the first of `running_`.
  unsigned evaluations_ = 0;
  /// Kept for their events.
  std::vector<Batch> spare_;
  std::deque<KnownBatch> known_;
  Counts counts_;
};

}  // namespace pleat::fast
