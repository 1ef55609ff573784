// Finds the launch plan that runs one batch soonest on this card.
#pragma once

#include <vector>

#include "cuda/device.h"

namespace pleat::fast {

/// Which plan is fastest depends on the card and the system, by a tenth either way. So a batch that recurs is
/// launched with each in turn, and timed by the card. The steps count, since all plans give the same bits.
class GraphTrial {
 public:
  explicit GraphTrial(std::size_t plans) : candidates_(plans) {}

  bool is_decided() const { return candidates_.size() == 1; }
  /// The plan whose turn it is. After the decision there is only plan 0.
  std::size_t next() { return launches_++ % candidates_.size(); }
  /// Null until the caller has captured it.
  Graph& graph(std::size_t plan) { return candidates_.at(plan).graph; }
  /// Once all have enough times, only the graph with the least median is kept.
  void record(std::size_t plan, float milliseconds);

 private:
  struct Candidate {
    Graph graph{nullptr, nullptr};
    /// In rising order.
    std::vector<float> milliseconds;
  };

  std::vector<Candidate> candidates_;
  std::size_t launches_ = 0;
};

}  // namespace pleat::fast
