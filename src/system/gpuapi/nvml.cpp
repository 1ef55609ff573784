#include "pleat/system/gpuapi/nvml.h"

#include <algorithm>
#include <vector>

#include "library.h"

namespace pleat::gpuapi {
namespace {

using Handle = void*;

constexpr int kSuccess = 0;
constexpr int kNotFound = 6;
constexpr int kGpuSensor = 0;
constexpr unsigned kMostSamples = 1024;

/// nvmlProcessUtilizationSample_t
struct ProcessSample {
  unsigned pid;
  unsigned long long time_us;
  unsigned compute_percent;
  unsigned memory_percent;
  unsigned encoder_percent;
  unsigned decoder_percent;
};

}  // namespace

struct NvmlCard::State {
  /// A function that an old driver lacks fails like any other.
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = library.find<int(Arguments...)>(name);
    return function != nullptr ? function(arguments...) : -1;
  }

  std::string describe(int code) const {
    auto* text = library.find<const char*(int)>("nvmlErrorString");
    return text != nullptr && code > 0 ? text(code) : fmt::format("error {}", code);
  }

  Library library{Runtime::kNvml};
  Handle card = nullptr;
  unsigned long long last_sample_us = 0;
};

NvmlCard::NvmlCard(const std::string& uuid, const std::string& pci) : state_(std::make_unique<State>()) {
  if (!state_->library) {
    throw Error("{}", state_->library.failure().error);
  }
  if (const int code = state_->call("nvmlInit_v2"); code != kSuccess) {
    throw Error("NVML does not start: {}", state_->describe(code));
  }
  int code = state_->call("nvmlDeviceGetHandleByUUID", ("GPU-" + uuid).c_str(), &state_->card);
  if (code != kSuccess && !pci.empty()) {
    code = state_->call("nvmlDeviceGetHandleByPciBusId_v2", pci.c_str(), &state_->card);
  }
  if (code != kSuccess) {
    throw Error("NVML does not offer this card: {}", state_->describe(code));
  }
}

NvmlCard::~NvmlCard() = default;

std::optional<double> NvmlCard::temperature_c() const {
  unsigned degrees = 0;
  const int code = state_->call("nvmlDeviceGetTemperature", state_->card, kGpuSensor, &degrees);
  return code == kSuccess ? std::optional<double>(degrees) : std::nullopt;
}

std::optional<double> NvmlCard::power_w() const {
  unsigned milliwatts = 0;
  const int code = state_->call("nvmlDeviceGetPowerUsage", state_->card, &milliwatts);
  return code == kSuccess ? std::optional(milliwatts / 1000.0) : std::nullopt;
}

std::optional<std::map<int, double>> NvmlCard::load_by_process() {
  std::vector<ProcessSample> samples(kMostSamples);
  unsigned count = kMostSamples;
  const int code = state_->call("nvmlDeviceGetProcessUtilization", state_->card, samples.data(), &count,
                                state_->last_sample_us);
  if (code != kSuccess && code != kNotFound) {
    return std::nullopt;
  }
  samples.resize(code == kSuccess ? std::min(count, kMostSamples) : 0);
  std::map<int, double> loads;
  std::map<int, int> counts;
  for (const ProcessSample& sample : samples) {
    state_->last_sample_us = std::max(state_->last_sample_us, sample.time_us);
    // The driver pads its answer with empty samples.
    if (const auto pid = static_cast<int>(sample.pid); pid > 0 && sample.compute_percent <= 100) {
      loads[pid] += (sample.compute_percent - loads[pid]) / ++counts[pid];
    }
  }
  return loads;
}

}  // namespace pleat::gpuapi
