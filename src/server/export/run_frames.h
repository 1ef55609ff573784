// A run's frames and topology, as the researcher wants them: of chosen atoms, or with whole molecules.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pleat/server/export/export.h"

#include "formats/trajectory.h"
#include "imaging.h"

namespace pleat::server {

enum class Track { kXtc, kTrr };

/// Throws a UsageError if the list of atoms is garbled. The same options give the same text.
std::string describe(const FrameOptions& options);

/// Where a call takes a unit, that is any finished one of the run whose result is there.
class RunFrames {
 public:
  /// Throws a UsageError if the options name an atom that the run does not record.
  RunFrames(ResultSource& source, Run run, const FrameOptions& options);

  const unitfile::Settings& settings() const { return settings_; }
  /// Whether frames come out as they went in.
  bool is_plain() const { return !whole_ && !solute_ && ranges_.empty(); }
  /// Whether the run records that track, with any atom that is wanted.
  bool has(Track track) const;

  /// Copies a generation's frames. Their steps are made to count from the first generation.
  void write(Track track, const Unit& unit, const archive::Member& file, Sink& output);

  /// Which of the system's atoms come out.
  std::vector<std::int64_t> atoms(Track track, const Unit& unit);
  /// With those atoms, under its stored name. Throws NotFound, with the reason, if the run has none that
  /// fits.
  std::pair<std::string, std::string> topology(Track track, const Unit& unit);

 private:
  struct Layout {
    /// The system's atoms in a stored frame, and the places there of those that are wanted.
    std::vector<std::int64_t> held;
    std::vector<std::int64_t> kept;
    std::optional<Imaging> imaging;
  };

  const Layout& layout(Track track, const Unit& unit);
  std::vector<std::int64_t> held_atoms(Track track, const Unit& unit);
  const Molecules& molecules();
  bool is_listed(std::int64_t atom) const;

  ResultSource& source_;
  Run run_;
  unitfile::Settings settings_;
  bool whole_;
  bool solute_;
  std::vector<Range> ranges_;
  std::optional<Molecules> molecules_;
  std::map<Track, Layout> layouts_;
};

}  // namespace pleat::server
