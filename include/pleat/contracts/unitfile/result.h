// wuresults_01.dat: a 512-byte header, then a tar of result.json and the files that the core made.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pleat/base/files.h"
#include "pleat/contracts/unitfile/unit.h"

namespace pleat::unitfile {

/// State XML with parameters and integrator parameters. Its stepCount is numSteps, its time is absolute, and
/// it serves unchanged as the next generation's state.xml.bz2.
inline constexpr const char* kFinalStateFile = "checkpointState.xml.bz2";
inline constexpr const char* kFinalIntegratorFile = "checkpointIntegrator.xml.bz2";
/// Frames carry steps counted from the unit's start, and absolute times. There is none at step 0, and no file
/// if there is no frame.
inline constexpr const char* kXtcFile = "positions.xtc";
/// The indices of the atoms in kXtcFile, one a line.
inline constexpr const char* kXtcAtomsFile = "xtcAtoms.csv.bz2";
inline constexpr const char* kTrrFile = "records.trr";
/// A header, then a row for each launch that made steps in another way than the one before: the step that it
/// began after, the kernels, the platform and the precision.
inline constexpr const char* kStretchesFile = "stretches.log";
inline constexpr const char* kScienceLogFile = "science.log";

enum class CoreStatus {
  kFinished,
  /// Holds the logs.
  kFailed,
  /// Holds the logs and, unless the step is 0, the resume folder.
  kHandedBack,
};

struct ResultSummary {
  CoreStatus status = CoreStatus::kFailed;
  /// All 0 if the unit could not be read.
  Coordinates coordinates;
  std::int64_t step = 0;
  std::int64_t total_steps = 0;
  std::int64_t atoms = 0;
  /// The simulation's time at `step`.
  double time_ps = 0;
  std::string core_version;
  std::string platform;
  std::string device;
  std::string precision;
  double ns_per_day = 0;
  /// Why it failed.
  std::string reason;
  /// "fast" or "stock", for the last stretch. Empty from a core that has no fast path.
  std::string kernels;

  bool operator==(const ResultSummary&) const = default;
};

struct OpenedResult {
  ResultSummary summary;
  std::vector<archive::Member> files;
};

struct PackedFile {
  /// Its path in the tar.
  std::string name;
  fs::path source;
};

void write_result(Sink& output, const ResultSummary& summary, const std::vector<PackedFile>& files);
void write_result(Sink& output, const OpenedResult& result);

/// Reads only as far as result.json.
ResultSummary read_result_summary(Source& input);

/// The files stay where they are. The summary is only the core's claim, and its text is made printable. A
/// SystemError is the machine's fault; any other Error is the result's.
OpenedResult open_result(const Content& result);

}  // namespace pleat::unitfile
