#include "outputs.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "pleat/base/archive/compression.h"
#include "pleat/contracts/unitfile/energies.h"
#include "pleat/contracts/unitfile/result.h"

#include "frame_formats.h"
#include "platform/devices.h"

namespace pleat::core {
namespace {

using OpenMM::State;

void write_atom_list(const fs::path& path, const std::vector<int>& atoms) {
  std::string text;
  for (const int atom : atoms) {
    text += fmt::format("{}\n", atom);
  }
  AtomicFile file(path);
  archive::Compressor compressor(file, archive::Compression::kBzip2);
  compressor.write(text);
  compressor.finish();
  file.commit();
}

}  // namespace

bool is_due(std::int64_t step, std::int64_t interval) {
  return interval > 0 && step % interval == 0;
}

std::int64_t next_due(std::int64_t step, std::int64_t interval) {
  return interval > 0 ? (step / interval + 1) * interval : std::numeric_limits<std::int64_t>::max();
}

std::vector<std::string> output_names(const unitfile::Settings& settings) {
  std::vector<std::string> names{unitfile::kXtcFile, unitfile::kTrrFile, settings.globals_file,
                                 unitfile::kStretchesFile};
  if (settings.energies.interval > 0) {
    names.emplace_back(unitfile::kEnergiesFile);
  }
  return names;
}

Outputs::Outputs(const Session& session, const unitfile::Settings& settings, const OpenMM::System& system,
                 std::vector<std::vector<int>> molecules, std::int64_t start_step)
    : Outputs(session, settings, system, infer_topology(system, std::move(molecules)), start_step) {}

Outputs::Outputs(const Session& session, const unitfile::Settings& settings, const OpenMM::System& system,
                 const Topology& topology, std::int64_t start_step)
    : settings_(settings),
      stretches_path_(session.work_folder() / unitfile::kStretchesFile),
      stretches_(stretches_path_),
      viewer_(session.folder(), topology, system.usesPeriodicBoundaryConditions(), settings, start_step) {
  const fs::path folder = session.work_folder();
  if (settings.xtc_interval > 0) {
    xtc_atoms_ = blaming_unit([&] { return select_atoms(topology, settings.xtc_atoms, "xtcAtoms"); });
    write_atom_list(folder / unitfile::kXtcAtomsFile, xtc_atoms_);
    xtc_.emplace(folder / unitfile::kXtcFile);
  }
  if (settings.trr_interval > 0) {
    trr_atoms_ = blaming_unit([&] { return select_atoms(topology, settings.trr_atoms, "trrAtoms"); });
    trr_.emplace(folder / unitfile::kTrrFile);
  }
  if (settings.globals_interval > 0) {
    globals_.emplace(folder / settings.globals_file);
    std::ifstream table(folder / settings.globals_file, std::ios::binary);
    std::getline(table, globals_header_);
    globals_header_ += '\n';
  }
  if (settings.energies.interval > 0) {
    energy_table_.emplace(settings.energies, system);
    energies_.emplace(folder / unitfile::kEnergiesFile);
  }
}

std::int64_t Outputs::next_step(std::int64_t step) const {
  return std::min({next_due(step, settings_.xtc_interval), next_due(step, settings_.trr_interval),
                   next_due(step, settings_.globals_interval), next_due(step, settings_.energies.interval),
                   next_due(step, viewer_.interval())});
}

int Outputs::needs(std::int64_t step) const {
  int types = 0;
  if (is_due(step, viewer_.interval()) || is_due(step, settings_.xtc_interval)) {
    types |= State::Positions;
  }
  if (is_due(step, settings_.trr_interval)) {
    types |= State::Positions | State::Velocities | (settings_.trr_forces ? State::Forces : 0);
  }
  if (is_due(step, settings_.globals_interval) || is_due(step, settings_.energies.interval)) {
    types |= State::Parameters;
  }
  return types;
}

void Outputs::begin_stretch(std::int64_t step, const coreapi::Opened& identity) {
  const std::string way =
      fmt::format(",{},{},{}\n", kernels_of(identity), identity.platform, identity.precision);
  if (!read_file(stretches_path_).ends_with(way)) {
    stretches_->write(fmt::format(
        "{}{}{}", stretches_->empty() ? "after_step,kernels,platform,precision\n" : "", step, way));
  }
}

void Outputs::write(const Frame& frame) {
  const State& state = frame.state;
  const std::int64_t step = state.getStepCount();
  // A trajectory has no frame at step 0, which is the last frame of the generation before.
  if (step > 0 && is_due(step, settings_.xtc_interval)) {
    xtc_->write(xtc_frame(state, xtc_atoms_));
  }
  if (step > 0 && is_due(step, settings_.trr_interval)) {
    trr_->write(trr_frame(state, trr_atoms_, settings_.trr_forces ? TrrForces::kInclude : TrrForces::kOmit));
  }
  if (is_due(step, settings_.globals_interval)) {
    // The rows must fit their header, and a core before 0.2 left a CompoundIntegrator's variables out of it.
    const auto variables = globals_header_ == globals_header(state, {}) ? std::map<std::string, double>()
                                                                        : frame.integrator_globals;
    const std::string header = globals_->empty() ? globals_header(state, variables) : "";
    globals_->write(header + globals_row(state, variables));
  }
  if (frame.energies) {
    using Header = EnergyTable::Header;
    energies_->write(energy_table_->row(*frame.energies, frame.integrator_globals,
                                        energies_->empty() ? Header::kWith : Header::kWithout));
  }
  if (is_due(step, viewer_.interval())) {
    viewer_.add_frame(state);
  }
}

std::vector<OutputMark> Outputs::mark() {
  std::vector<OutputMark> marks;
  for (std::optional<TrackedFile>* file : {&xtc_, &trr_, &globals_, &energies_, &stretches_}) {
    if (*file) {
      marks.push_back((*file)->mark());
    }
  }
  return marks;
}

}  // namespace pleat::core
