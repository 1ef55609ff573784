#include "frame_formats.h"

#include <functional>

#include <xdrfile/xdrfile.h>
#include <xdrfile/xdrfile_trr.h>
#include <xdrfile/xdrfile_xtc.h>

#include "pleat/base/error.h"
#include "pleat/base/files.h"
#include "pleat/base/limits.h"
#include "pleat/system/io/this_process.h"

namespace pleat::core {
namespace {

/// Positions are kept to a thousandth of a nanometre.
constexpr float kXtcPrecision = 1000;

/// Vectors as xdrfile takes them.
class Floats {
 public:
  Floats(const std::vector<OpenMM::Vec3>& vectors, const std::vector<int>& chosen) {
    values_.reserve(3 * chosen.size());
    for (const int index : chosen) {
      for (int axis = 0; axis < 3; ++axis) {
        values_.push_back(static_cast<float>(vectors[index][axis]));
      }
    }
  }

  rvec* get() { return values_.empty() ? nullptr : reinterpret_cast<rvec*>(values_.data()); }

 private:
  std::vector<float> values_;
};

Floats box_of(const OpenMM::State& state) {
  std::vector<OpenMM::Vec3> box(3);
  state.getPeriodicBoxVectors(box[0], box[1], box[2]);
  return {box, {0, 1, 2}};
}

/// xdrfile writes only to a named file, and does not report a full disk. So it is given one in memory.
std::string encode_with_xdr(const std::function<int(XDRFILE*)>& write) {
  const io::MemoryFile memory;
  XDRFILE* file = xdrfile_open(memory.path().string().c_str(), "w");
  if (file == nullptr) {
    throw_errno("cannot make a file in memory for a trajectory frame");
  }
  const int status = write(file);
  if (xdrfile_close(file) != 0 || status != exdrOK) {
    throw Error("cannot encode a trajectory frame: xdrfile reports error {}", status);
  }
  return read_file(memory.path(), limits::kPayloadBytes);
}

}  // namespace

std::string xtc_frame(const OpenMM::State& state, const std::vector<int>& atoms) {
  return encode_with_xdr([&](XDRFILE* file) {
    return write_xtc(file, static_cast<int>(atoms.size()), static_cast<int>(state.getStepCount()),
                     static_cast<float>(state.getTime()), box_of(state).get(),
                     Floats(state.getPositions(), atoms).get(), kXtcPrecision);
  });
}

std::string trr_frame(const OpenMM::State& state, const std::vector<int>& atoms, TrrForces forces) {
  return encode_with_xdr([&](XDRFILE* file) {
    return write_trr(file, static_cast<int>(atoms.size()), static_cast<int>(state.getStepCount()),
                     static_cast<float>(state.getTime()), 0, box_of(state).get(),
                     Floats(state.getPositions(), atoms).get(), Floats(state.getVelocities(), atoms).get(),
                     forces == TrrForces::kInclude ? Floats(state.getForces(), atoms).get() : nullptr);
  });
}

std::string globals_header(const OpenMM::State& state, const std::map<std::string, double>& variables) {
  std::string header = "Step,Time";
  for (const auto* group : {&state.getParameters(), &variables}) {
    for (const auto& [name, value] : *group) {
      header += "," + name;
    }
  }
  return header + ",volume\n";
}

std::string globals_row(const OpenMM::State& state, const std::map<std::string, double>& variables) {
  std::string row = fmt::format("{},{:.15g}", state.getStepCount(), state.getTime());
  for (const auto* group : {&state.getParameters(), &variables}) {
    for (const auto& [name, value] : *group) {
      row += fmt::format(",{:.15g}", value);
    }
  }
  return row + fmt::format(",{:.15g}\n", state.getPeriodicBoxVolume());
}

}  // namespace pleat::core
