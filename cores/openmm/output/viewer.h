// The files that a client's molecule viewer reads: viewerTop.json and viewerFrame<N>.json.
#pragma once

#include <cstdint>
#include <vector>

#include <openmm/State.h>

#include "pleat/base/files.h"

#include "topology.h"

namespace pleat::core {

class Viewer {
 public:
  /// Writes the topology, and removes the frames from after `start_step`.
  Viewer(fs::path folder, const Topology& topology, bool periodic, const unitfile::Settings& settings,
         std::int64_t start_step);

  /// The steps between frames: the unit's interval, or a multiple that keeps the files within what a client
  /// reads. 0 for none.
  std::int64_t interval() const { return interval_; }
  void add_frame(const OpenMM::State& state);

 private:
  void write_topology(const Topology& topology) const;
  fs::path frame_file(std::int64_t number) const;

  fs::path folder_;
  bool periodic_;
  /// The atoms shown, in the order of the files.
  std::vector<std::vector<int>> molecules_;
  std::int64_t interval_ = 0;
  std::int64_t next_frame_ = 0;
};

}  // namespace pleat::core
