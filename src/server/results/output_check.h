// Whether a result's trajectories and tables are those that core.xml asks for, and lead to its state.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pleat/contracts/unitfile/settings.h"

#include "formats/result_tables.h"
#include "formats/trajectory.h"
#include "physics_check.h"

namespace pleat::server {

/// The files in one folder of a result.
struct Outputs {
  const std::vector<archive::Member>& files;
  /// Empty, or ends with a slash.
  std::string folder;

  /// Null if there is none.
  const archive::Member* find(const std::string& name) const;
  const archive::Member& required(const std::string& name) const;
  /// In the form that PayloadStore::fetch_final_state() would find.
  const archive::Member& final_state() const;
};

/// Each call throws an Error for what it finds wrong.
class OutputCheck {
 public:
  /// `step` is the state's.
  OutputCheck(const Outputs& outputs, const unitfile::Settings& settings, std::int64_t atoms,
              std::int64_t step);

  /// Takes the state's positions in order.
  void see(std::int64_t atom, const Vec3& position);
  void finish(const Box& box, const Timeline& timeline) const;

 private:
  struct Track {
    const archive::Member& file;
    const TrajectoryFormat& format;
    Frame last;
    /// Which atoms it holds, if that is known. Otherwise any, in their order.
    std::vector<bool> listed;
    /// If the last frame is at the state's step: the first of its atoms that the state has not shown yet.
    PositionReader next;
    Vec3 awaited{};
    std::uint32_t matched = 0;
  };

  Track* add_track(const std::string& name, const TrajectoryFormat& format, std::int64_t interval);
  /// Its rows begin with the step and the time.
  struct Table {
    std::string name;
    std::int64_t interval;
    std::int64_t first_step;
    /// Returns the column of the volume; nothing if the header is wrong.
    std::function<std::optional<std::size_t>(const Cells&)> read_header;
  };
  void check_table(const Table& table, const Box& box, const Timeline& timeline) const;

  const Outputs& outputs_;
  const unitfile::Settings& settings_;
  std::int64_t step_;
  std::vector<Track> tracks_;
};

/// For each of the system's `atoms`, whether the list of a result's XTC atoms names it.
std::vector<bool> read_xtc_atoms(const Content& list, std::int64_t atoms);

}  // namespace pleat::server
