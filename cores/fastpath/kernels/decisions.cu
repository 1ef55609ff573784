// The small kernels that stand in for the host. Each is launched as one warp.
#include "control.cuh"
#include "random.cuh"

namespace pleat::fast {

/// A list is given this many times the room that recent ones needed, so that few must be rebuilt early.
constexpr float kMoveMargin = 1.25F;

/// Runs between two passes that have no evaluation between them.
extern "C" __global__ void finish_pass(const Arrays arrays) {
  await_inputs();
  if (!is_stopped(*arrays.control)) {
    complete_pass(arrays);
  }
}

extern "C" __global__ void collect_energy(const Arrays arrays) {
  await_inputs();
  Control& control = *arrays.control;
  if (is_stopped(control)) {
    return;
  }
  const double sum = take_sum(arrays, kPotentialSum);
  if (lane_index() == 0) {
    control.energy = sum + arrays.constant_energy + arrays.volume_energy / volume(control.box);
  }
}

extern "C" __global__ void log_energy(const Arrays arrays) {
  await_inputs();
  if (lane_index() == 0 && !is_stopped(*arrays.control)) {
    EnergyLog& log = *arrays.energy_log;
    log.energies[log.count++ % kLoggedEnergies] = arrays.control->energy;
  }
}

inline double barostat_uniform(Control& control) {
  const RandomWords words = random_words(control.seed, Stream::kBarostat, control.barostat.draws++, 0);
  return (words.at[0] + 0.5) / kWholeBox;
}

inline void resize_box(Control& control, const Lattice<double>& vectors) {
  control.box = make_box(vectors);
  control.list.scale = static_cast<float>(vectors.ax / control.list.box.vectors.ax);
}

/// The first half of a move of OpenMM's MonteCarloBarostat.
extern "C" __global__ void propose_volume(const Arrays arrays) {
  await_inputs();
  Control& control = *arrays.control;
  if (lane_index() != 0 || is_stopped(control)) {
    return;
  }
  BarostatState& barostat = control.barostat;
  const double change = barostat.largest_move * (2 * barostat_uniform(control) - 1);
  barostat.old_vectors = control.box.vectors;
  barostat.old_energy = control.energy;
  barostat.stretch = cbrt(1 + change / volume(control.box));
  resize_box(control, scaled<double>(barostat.old_vectors, barostat.stretch));
}

/// Keeps acceptance between a quarter and three quarters.
inline void adapt_moves(BarostatState& barostat, double box_volume) {
  barostat.attempted += 1;
  barostat.accepted += 1 - barostat.rejected;
  const bool too_few = 4 * barostat.accepted < barostat.attempted;
  const bool too_many = 4 * barostat.accepted > 3 * barostat.attempted;
  if (barostat.attempted >= 10 && (too_few || too_many)) {
    barostat.largest_move =
        too_few ? barostat.largest_move / 1.1 : fmin(barostat.largest_move * 1.1, 0.3 * box_volume);
    barostat.attempted = barostat.accepted = 0;
  }
}

extern "C" __global__ void judge_volume(const Arrays arrays, const Bath bath) {
  await_inputs();
  Control& control = *arrays.control;
  if (lane_index() != 0 || is_stopped(control)) {
    return;
  }
  BarostatState& barostat = control.barostat;
  const Lattice<double>& old = barostat.old_vectors;
  const double old_volume = old.ax * old.by * old.cz;
  const double work = control.energy - barostat.old_energy +
                      bath.pressure * (volume(control.box) - old_volume) -
                      arrays.molecule_count * bath.kt * log(volume(control.box) / old_volume);
  barostat.rejected = barostat_uniform(control) <= exp(-work / bath.kt) ? 0 : 1;
  if (barostat.rejected != 0) {
    control.energy = barostat.old_energy;
    resize_box(control, old);
  }
  adapt_moves(barostat, old_volume);
}

}  // namespace pleat::fast
