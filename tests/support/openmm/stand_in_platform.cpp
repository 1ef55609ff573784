// An OpenMM plugin that stands in for a GPU platform. It computes with Reference, has a checkpoint format of
// its own, and takes its name from its file: libOpenMMCUDA.so registers CUDA. tests/support/core.py lists the
// faults that it can be told to have.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include <dlfcn.h>
#include <openmm/KernelFactory.h>
#include <openmm/OpenMMException.h>
#include <openmm/internal/ContextImpl.h>
#include <openmm/reference/ReferenceKernels.h>
#include <openmm/reference/ReferencePlatform.h>

namespace {

using OpenMM::ContextImpl;
using OpenMM::OpenMMException;
using Data = OpenMM::ReferencePlatform::PlatformData;

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

/// The properties of the context that is being made, each as NAME=VALUE.
std::vector<std::string>& newest_settings() {
  static std::vector<std::string> settings;
  return settings;
}

class Faults {
 public:
  Faults(const std::string& platform, const ContextImpl& context) {
    std::stringstream words;
    words << variable("OPENMM_STANDIN_" + platform) << ' ';
    std::istringstream folders(variable("LD_LIBRARY_PATH"));
    for (std::string folder, line; std::getline(folders, folder, ':');) {
      std::getline(std::ifstream(folder.append("/standin-").append(platform).append(".conf")), line);
      words << std::exchange(line, "") << ' ';
    }
    std::string name;
    for (long value = 0; words >> name >> value;) {
      values_[name] = value;
    }
    if (has("only_atoms") && get("only_atoms") != context.getSystem().getNumParticles()) {
      values_.clear();
    }
    if (platform == "CUDA") {
      ask_driver("cuModuleLoadDataEx", "module_error");
      ask_driver("cuLaunchKernel", "launch_error");
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  long get(const std::string& name) const { return values_.at(name); }
  std::chrono::milliseconds step_time() const {
    long total = has("step_ms") ? get("step_ms") : 0;
    for (const std::string& setting : settings_) {
      total += has(setting + "_ms") ? get(setting + "_ms") : 0;
    }
    return std::chrono::milliseconds(total);
  }
  bool reached(const std::string& name, long long step) const { return has(name) && step >= get(name); }

 private:
  /// Takes on the errors of a stand-in libcuda.so.1, which has a .conf file beside it. A real one is not
  /// called.
  void ask_driver(const char* function, const std::string& fault) {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void* symbol = driver != nullptr ? dlsym(driver, function) : nullptr;
    Dl_info library{};
    if (symbol != nullptr && dladdr(symbol, &library) != 0 &&
        std::filesystem::exists(std::string(library.dli_fname) + ".conf")) {
      void* handle = nullptr;
      if (const int error = reinterpret_cast<int (*)(void**)>(symbol)(&handle); error != 0) {
        values_[fault] = error;
      }
    }
  }

  std::map<std::string, long> values_;
  std::vector<std::string> settings_ = newest_settings();
};

Data& data_of(ContextImpl& context) {
  return *static_cast<Data*>(context.getPlatformData());
}

/// True the first time, across launches.
bool first_time() {
  const std::string cache = variable("OPENMM_CACHE_DIR");
  return std::filesystem::create_directory((cache.empty() ? "." : cache) + "/standin-has-failed");
}

class ForcesKernel : public OpenMM::ReferenceCalcForcesAndEnergyKernel {
 public:
  ForcesKernel(const std::string& name, const OpenMM::Platform& platform, const ContextImpl& context)
      : ReferenceCalcForcesAndEnergyKernel(name, platform), faults_(platform.getName(), context) {}

  /// Reference's PME would write outside its grid.
  void beginComputation(ContextImpl& context, bool forces, bool energy, int groups) override {
    for (const OpenMM::Vec3& position : *data_of(context).positions) {
      if (std::isnan(position[0])) {
        throw OpenMMException("Particle coordinate is NaN");
      }
    }
    ReferenceCalcForcesAndEnergyKernel::beginComputation(context, forces, energy, groups);
  }

  double finishComputation(ContextImpl& context, bool forces, bool energy, int groups, bool& valid) override {
    Data& data = data_of(context);
    // Only a step asks for forces without energy.
    if (!energy) {
      step(data);
    }
    if (forces && faults_.reached("wrong_forces_from", data.stepCount)) {
      for (OpenMM::Vec3& force : *data.forces) {
        force *= 1.1;
      }
    }
    if (forces && faults_.reached("reversed_forces_from", data.stepCount)) {
      std::ranges::transform(*data.forces, data.forces->begin(), std::negate());
    }
    return ReferenceCalcForcesAndEnergyKernel::finishComputation(context, forces, energy, groups, valid);
  }

 private:
  void step(Data& data) const {
    if (faults_.has("launch_error")) {
      throw OpenMMException(
          "Error invoking kernel computeNonbonded: too many resources requested for launch (" +
          std::to_string(faults_.get("launch_error")) + ")");
    }
    if (faults_.reached("crash_at", data.stepCount)) {
      std::raise(SIGSEGV);
    }
    while (faults_.reached("hang_at", data.stepCount)) {
      std::this_thread::sleep_for(std::chrono::hours(1));
    }
    std::this_thread::sleep_for(faults_.step_time());
    if (faults_.reached("nan_at", data.stepCount) ||
        (faults_.reached("nan_once_at", data.stepCount) && first_time())) {
      data.velocities->back()[0] = data.positions->back()[0] = NAN;
    }
  }

  Faults faults_;
};

class StateKernel : public OpenMM::ReferenceUpdateStateDataKernel {
 public:
  using ReferenceUpdateStateDataKernel::ReferenceUpdateStateDataKernel;

  void createCheckpoint(ContextImpl& context, std::ostream& stream) override {
    stream << "stand-in " << context.getPlatform().getName() << '\n';
    ReferenceUpdateStateDataKernel::createCheckpoint(context, stream);
  }

  void loadCheckpoint(ContextImpl& context, std::istream& stream) override {
    std::string line;
    if (std::getline(stream, line); line != "stand-in " + context.getPlatform().getName()) {
      throw OpenMMException("Checkpoint was created with a different Platform");
    }
    ReferenceUpdateStateDataKernel::loadCheckpoint(context, stream);
  }
};

class Factory : public OpenMM::KernelFactory {
 public:
  OpenMM::KernelImpl* createKernelImpl(std::string name, const OpenMM::Platform& platform,
                                       ContextImpl& context) const override {
    if (name == OpenMM::CalcForcesAndEnergyKernel::Name()) {
      return new ForcesKernel(name, platform, context);
    }
    return new StateKernel(name, platform, data_of(context));
  }
};

class StandIn : public OpenMM::ReferencePlatform {
 public:
  explicit StandIn(std::string name) : name_(std::move(name)) {
    platformProperties = {"DeviceIndex", "OpenCLPlatformIndex", "Precision", "DisablePmeStream",
                          "UseBlockingSync"};
    auto* factory = new Factory();
    registerKernelFactory(OpenMM::CalcForcesAndEnergyKernel::Name(), factory);
    registerKernelFactory(OpenMM::UpdateStateDataKernel::Name(), factory);
  }

  const std::string& getName() const override { return name_; }

  void contextCreated(ContextImpl& context,
                      const std::map<std::string, std::string>& properties) const override {
    newest_settings().clear();
    for (const auto& [name, value] : properties) {
      newest_settings().push_back(std::string(name).append("=").append(value));
      std::fprintf(stderr, "stand-in %s: %s=%s\n", name_.c_str(), name.c_str(), value.c_str());
    }
    if (const Faults faults(name_, context); faults.has("module_error")) {
      const long code = faults.get("module_error");
      throw OpenMMException(std::string("Error loading CUDA module: ") +
                            (code == 218 ? "CUDA_ERROR_INVALID_PTX" : "CUDA error") + " (" +
                            std::to_string(code) + ")");
    }
    ReferencePlatform::contextCreated(context, {});
  }

 private:
  std::string name_;
};

void anchor() {}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): OpenMM looks it up by this name.
extern "C" void registerPlatforms() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&anchor), &self);
  const std::string stem = std::filesystem::path(self.dli_fname).stem();
  OpenMM::Platform::registerPlatform(new StandIn(stem.substr(std::string_view("libOpenMM").size())));
}
