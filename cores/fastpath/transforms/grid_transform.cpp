#include "transforms/grid_transform.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include <fmt/format.h>
#include <openmm/OpenMMException.h>

#include "cuda/compiler.h"
#include "cuda/driver.h"
#include "kernels/layout.h"
#include "radices.h"

namespace pleat::fast {
namespace {

/// What a block can have without asking.
constexpr int kPlainSharedBytes = 48 << 10;
/// Neighbouring lines are read together, in stretches of this many bytes.
constexpr int kStretchBytes = 128;

std::string twiddles_source(char axis, int length) {
  std::string source = fmt::format("__device__ const ComplexOf<Real> kTwiddles{}[] = {{\n", axis);
  for (int index = 0; index < length; ++index) {
    const double angle = -2 * std::numbers::pi * index / length;
    source += fmt::format("  {{Real({:.17e}), Real({:.17e})}},\n", std::cos(angle), std::sin(angle));
  }
  return source + "};\n";
}

}  // namespace

GridTransform::GridTransform(const GridShape& shape) : is_real_(shape.is_real) {
  const auto [x, y, z] = shape.sizes;
  const int waves = shape.is_real ? z / 2 + 1 : z;
  const std::array all_lines{y * waves, x * waves, shape.is_real ? (x * y + 1) / 2 : x * y};
  const int value_bytes = shape.is_double ? 16 : 8;
  std::string source = fmt::format(
      "#include \"fft.cuh\"\nnamespace pleat::fast {{\nusing Real = {};\n"
      "constexpr bool kIsReal = {};\n",
      shape.is_double ? "double" : "float", shape.is_real);
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const int length = shape.sizes.at(axis);
    const std::vector<int> radices = choose_radices(length);
    // One line's room goes to the twiddles.
    const int room = kPlainSharedBytes / value_bytes / (length | 1) - 1;
    if (radices.empty() || room < 1) {
      throw OpenMM::OpenMMException(fmt::format("A grid cannot have {} points along an axis", length));
    }
    const int lines = std::min(kStretchBytes / value_bytes, static_cast<int>(std::bit_floor<unsigned>(room)));
    axes_.at(axis).blocks = (all_lines.at(axis) + lines - 1) / lines;
    axes_.at(axis).threads = std::min(256, (lines * length / radices.back() + kWarp - 1) / kWarp * kWarp);
    source += fmt::format(
        "struct Axis{} {{\n  using Stages = fast::Stages<{}>;\n"
        "  static constexpr int kLines = {}, kThreads = {};\n}};\n{}",
        "XYZ"[axis], fmt::join(radices, ", "), lines, axes_.at(axis).threads,
        twiddles_source("XYZ"[axis], length));
  }
  CUdevice device = 0;
  require(cuCtxGetDevice(&device), "finding the card");
  const std::string image = compile(source + "}\n#include \"grid_transform.cu\"\n", architecture_of(device));
  CUmodule module = nullptr;
  require(cuModuleLoadDataEx(&module, image.data(), 0, nullptr, nullptr), "loading CUDA module");
  for (std::size_t axis = 0; const char* name : {"along_x", "along_y", "along_z"}) {
    require(cuModuleGetFunction(&axes_.at(axis++).kernel, module, name), "finding a kernel");
  }
}

void GridTransform::run(CUstream stream, void* from, void* to, bool is_inverse) const {
  const auto launch = [&](const Axis& axis, void* input, void* output) {
    std::array<void*, 3> arguments{static_cast<void*>(&input), static_cast<void*>(&output), &is_inverse};
    require(cuLaunchKernel(axis.kernel, axis.blocks, 1, 1, axis.threads, 1, 1, 0, stream, arguments.data(),
                           nullptr),
            "launching a kernel");
  };
  const auto& [x, y, z] = axes_;
  if (is_real_ && is_inverse) {
    launch(x, from, from);
    launch(y, from, from);
    launch(z, from, to);
  } else {
    launch(z, from, to);
    launch(y, to, to);
    launch(x, to, to);
  }
}

}  // namespace pleat::fast
