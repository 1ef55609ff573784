// The checkpoint file. docs/core.md gives its layout.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pleat/base/files.h"

#include "simulation/snapshot.h"

namespace pleat::core {

inline constexpr std::size_t kDigestBytes = 32;

/// How far an output file had come.
struct OutputMark {
  std::string name;
  std::uint64_t length = 0;
  std::string sha256;
};

/// Where the steps were made, for the result's summary.
struct Provenance {
  std::string platform;
  std::string device;
  std::string precision;
  double ns_per_day = 0;
  std::string kernels = "stock";

  bool is_fast() const { return kernels == "fast"; }
};

struct Checkpoint {
  /// A digest of the inputs that it was made from.
  std::string fingerprint;
  Provenance provenance;
  std::vector<OutputMark> outputs;
  std::shared_ptr<const Snapshot> snapshot;

  std::int64_t step() const { return snapshot->step(); }
};

void write_checkpoint(Sink& output, const Checkpoint& checkpoint);
/// Throws an Error if the file is damaged, and a Fault if it is whole but of a newer format.
Checkpoint read_checkpoint(const fs::path& path);

}  // namespace pleat::core
