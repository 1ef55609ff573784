// The plugin's entry: an OpenMM platform that any program can load, though Pleat's core is what it is for.
#include "pleat/base/text.h"

#include "plugin/context_data.h"
#include "plugin/kernels.h"
#include "support.h"

namespace pleat::fast {
namespace {

class CudaPlatform : public OpenMM::Platform {
 public:
  CudaPlatform() {
    platformProperties = {"DeviceIndex", "Precision"};
    setPropertyDefaultValue("DeviceIndex", "0");
    setPropertyDefaultValue("Precision", "single");
    register_state_kernels(*this);
    register_force_kernels(*this);
  }

  const std::string& getName() const override { return name_; }
  /// OpenMM is never to choose it unasked, since it refuses so much.
  double getSpeed() const override { return 0; }
  bool supportsDoublePrecision() const override { return false; }

  void contextCreated(OpenMM::ContextImpl& context,
                      const std::map<std::string, std::string>& given) const override {
    std::map<std::string, std::string> properties = given;
    for (const std::string& name : platformProperties) {
      properties.try_emplace(name, getPropertyDefaultValue(name));
    }
    const std::string precision = to_lower(properties.at("Precision"));
    if (precision != "single" && precision != "mixed") {
      lack("{} precision", precision);
    }
    const std::optional<int> device = parse_number<int>(properties.at("DeviceIndex"));
    if (!device) {
      lack("the device '{}': it takes the number of one card", properties.at("DeviceIndex"));
    }
    auto* data =
        new ContextData(context, *device, precision == "mixed" ? Precision::kMixed : Precision::kSingle);
    data->properties = std::move(properties);
    context.setPlatformData(data);
  }

  void contextDestroyed(OpenMM::ContextImpl& context) const override { delete &ContextData::of(context); }

  /// Beside the settings there are five figures that can only be read.
  const std::string& getPropertyValue(const OpenMM::Context& context,
                                      const std::string& name) const override {
    ContextData& data = ContextData::of(getContextImpl(context));
    data.properties["ListRadius"] = std::to_string(data.engine().list_radius());
    data.properties["ListLife"] = std::to_string(data.engine().list_life());
    const StageQueue::Counts& counts = data.engine().counts();
    data.properties["EarlyRebuilds"] = std::to_string(counts.early_rebuilds);
    data.properties["ListOverflows"] = std::to_string(counts.overflows);
    data.properties["GraphLaunches"] = std::to_string(counts.graph_launches);
    const auto found = data.properties.find(name);
    return found != data.properties.end() ? found->second : Platform::getPropertyValue(context, name);
  }

 private:
  const std::string name_ = kPlatformName;
};

}  // namespace
}  // namespace pleat::fast

// NOLINTNEXTLINE(readability-identifier-naming): OpenMM looks it up by this name.
extern "C" __attribute__((visibility("default"))) void registerPlatforms() {
  OpenMM::Platform::registerPlatform(new pleat::fast::CudaPlatform());
}
