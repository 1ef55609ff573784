#include "engine/pme.h"

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>

#include <fmt/format.h>

#include "model/code_writer.h"
#include "radices.h"
#include "support.h"

namespace pleat::fast {
namespace {

constexpr int kShortestAxis = 6;
constexpr int kLongestAxis = 720;
/// The slots that a thread of a plane looks at in one round.
constexpr int kSiftedAtoms = 8;

/// Where the forward transform leaves a frequency.
int place_of(int frequency, int length, const std::vector<int>& radices) {
  int place = 0;
  for (const int radix : radices) {
    length /= radix;
    place += frequency % radix * length;
    frequency /= radix;
  }
  return place;
}

/// The squared magnitude of the spline's transform.
double spline_modulus(int frequency, int length) {
  if (2 * frequency == length) {
    // A spline of odd order has none here. OpenMM takes that of the neighbours.
    return spline_modulus(frequency - 1, length);
  }
  std::complex<double> sum;
  for (int point = 0; const double weight : {1, 11, 11, 1}) {
    sum += std::polar(weight / 24, 2 * std::numbers::pi * frequency * point++ / length);
  }
  return std::norm(sum);
}

Wave make_wave(int frequency, int length) {
  return {static_cast<float>(2 * frequency < length ? frequency : frequency - length),
          static_cast<float>(1 / spline_modulus(frequency, length))};
}

/// Only half of the frequencies, since the grid is real.
std::vector<Wave> waves_along_a(int length, const std::vector<int>& radices) {
  std::vector<Wave> waves;
  for (int frequency = 0; 2 * frequency <= length; ++frequency) {
    Wave& wave = waves.emplace_back(make_wave(frequency, length));
    wave.even = static_cast<short>(place_of(frequency, length, radices));
    wave.mirror = static_cast<short>(place_of((length - frequency) % length, length, radices));
    wave.odd = static_cast<short>(wave.mirror != wave.even ? wave.mirror : length + (frequency == 0 ? 0 : 1));
  }
  std::ranges::sort(waves, {}, &Wave::even);
  return waves;
}

}  // namespace

PmePlan::PmePlan(const Nonbonded& nonbonded, const Device& device) : grid_(nonbonded.grid) {
  if (std::ranges::min(grid_) < kShortestAxis || std::ranges::max(grid_) > kLongestAxis) {
    lack("PME grids of under {} or over {} points along an axis", kShortestAxis, kLongestAxis);
  }
  std::ranges::transform(grid_, stages_.begin(), [](int length) { return choose_radices(length); });
  // An atom gives a point at most 0.22 of its charge. This leaves room for over 50 of the most charged at one
  // place, or for all the atoms near a point of a coarse grid.
  const double largest = std::max(1.0, nonbonded.largest_charge);
  const double crowding = static_cast<double>(nonbonded.charges.size()) / grid_[0] / grid_[1] / grid_[2];
  charge_steps_ = std::exp2(std::floor(31 - std::log2(largest * (12 + 4 * crowding))));

  const std::size_t tables = (grid_[0] + grid_[1]) * sizeof(Complex) + (waves_a() + 2) * sizeof(Wave) +
                             kMostPlaneThreads * kSiftedAtoms * sizeof(short);
  const auto fitting = static_cast<int>((device.shared_bytes() - tables) / (pitch() * sizeof(Complex)));
  const int strips = (line_pairs() + fitting - 1) / fitting;
  strip_pairs_ = (line_pairs() + strips - 1) / strips;
  lines_across_ = grid_[2] <= 150 ? 16 : grid_[2] <= 300 ? 8 : 4;
  across_threads_ = std::min(256, (lines_across_ * grid_[2] / stages_[2].back() + kWarp - 1) / kWarp * kWarp);
}

std::string PmePlan::source() const {
  return fmt::format(R"(#include "fft.cuh"
using StagesA = pleat::fast::Stages<{}>;
using StagesB = pleat::fast::Stages<{}>;
using StagesC = pleat::fast::Stages<{}>;
constexpr float kChargeSteps = {}F;
constexpr int kStripPairs = {};
constexpr int kPitch = {}, kSiftedAtoms = {}, kLinesAcross = {}, kAcrossThreads = {};
#include "pme.cu"
)",
                     fmt::join(stages_[0], ", "), fmt::join(stages_[1], ", "), fmt::join(stages_[2], ", "),
                     literal(charge_steps_), strip_pairs_, pitch(), kSiftedAtoms, lines_across_,
                     across_threads_);
}

Pme::Pme(Device& device, Arrays& arrays, const PmePlan& plan, CUmodule module)
    : device_(device),
      arrays_(arrays),
      planes_(plan.grid_[2]),
      plane_fits_(plan.strip_pairs_ == plan.line_pairs()),
      across_blocks_((plan.grid_[1] * plan.waves_a() + plan.lines_across_ - 1) / plan.lines_across_),
      convolve_(Device::kernel(module, "convolve", plan.across_threads_)) {
  const int shared_bytes = plan.strip_pairs_ * plan.pitch() * static_cast<int>(sizeof(Complex));
  spread_ = Device::kernel(module, "spread_charges", kLeastPlaneThreads, shared_bytes);
  gather_ = Device::kernel(module, "gather_forces", kLeastPlaneThreads, plane_fits_ ? shared_bytes : 0);
  // While they waited they would keep room from the pair kernel, which runs beside them.
  convolve_.early_from = gather_.early_from = EarlyStart::kNever;

  std::vector<Complex> twiddles;
  std::vector<Wave> waves = waves_along_a(plan.grid_[0], plan.stages_[0]);
  for (std::size_t axis = 0; const int length : plan.grid_) {
    const std::size_t first = waves.size();
    waves.resize(axis == 0 ? first : first + length);
    for (int index = 0; index < length; ++index) {
      const std::complex<double> root = std::polar(1.0, -2 * std::numbers::pi * index / length);
      twiddles.push_back({static_cast<float>(root.real()), static_cast<float>(root.imag())});
      if (axis > 0) {
        waves[first + place_of(index, length, plan.stages_.at(axis))] = make_wave(index, length);
      }
    }
    ++axis;
  }
  arrays.twiddles = device.allocate(twiddles);
  arrays.waves = device.allocate(waves);
  arrays.spectrum = device.allocate<Complex>(planes_ * plan.grid_[1] * plan.waves_a());
  arrays.planes = device.allocate<Complex>(plane_fits_ ? 0 : planes_ * plan.line_pairs() * plan.pitch());
}

std::vector<PlaneBlocks> Pme::choices() const {
  std::vector<PlaneBlocks> choices{{}, {kMostPlaneThreads, kMostPlaneThreads}};
  // Two blocks cannot transform one plane in the card's main memory.
  if (plane_fits_) {
    choices.push_back({kMostPlaneThreads, kLeastPlaneThreads, 2});
  }
  return choices;
}

void Pme::evaluate(bool with_energy, const PlaneBlocks& blocks) {
  spread_.threads = blocks.spread_threads;
  gather_.threads = blocks.gather_threads;
  device_.launch(spread_, Lane::kPme, planes_, arrays_);
  device_.launch(convolve_, Lane::kPme, across_blocks_, arrays_, with_energy);
  device_.launch(gather_, Lane::kPme, planes_ * blocks.gather_blocks, arrays_, blocks.gather_blocks);
}

}  // namespace pleat::fast
