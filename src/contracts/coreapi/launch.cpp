#include "pleat/contracts/coreapi/launch.h"

#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/base/version.h"

namespace pleat::coreapi {
namespace {

constexpr std::size_t kInfoTotalOffset = 84;
constexpr std::size_t kInfoDoneOffset = 88;

class ArgumentList {
 public:
  template <typename Value>
  void add(std::string name, const Value& value) {
    if (std::string text = fmt::format("{}", value); !text.empty()) {
      words.push_back(std::move(name));
      words.push_back(std::move(text));
    }
  }

  void add_api(const std::string& api, const std::optional<ApiIndex>& index) {
    if (index) {
      add("-" + api + "-platform", index->platform);
      add("-" + api + "-device", index->device);
    }
  }

  std::vector<std::string> words;
};

/// The arguments by name, without their dashes.
class ArgumentMap {
 public:
  explicit ArgumentMap(const std::vector<std::string>& words) {
    static const std::set<std::string> with_value{
        "dir",           "suffix",        "version",      "lifeline",     "np",
        "checkpoint",    "inputs",        "platform",     "steps",        "gpu",
        "gpu-uuid",      "gpu-pci",       "gpu-platform", "gpu-vendor",   "opencl-platform",
        "opencl-device", "cuda-platform", "cuda-device",  "hip-platform", "hip-device",
        "temperature"};
    for (auto word = words.begin(); word != words.end(); ++word) {
      const std::size_t start = word->find_first_not_of('-');
      if (start == 0 || start == std::string::npos) {
        continue;
      }
      const std::string name = word->substr(start);
      if (const std::size_t equals = name.find('='); equals != std::string::npos) {
        values_[name.substr(0, equals)] = name.substr(equals + 1);
      } else if (!with_value.contains(name)) {
        values_[name];
      } else if (++word != words.end()) {
        values_[name] = *word;
      } else {
        throw Error("-{} needs a value", name);
      }
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name) const { return has(name) ? values_.at(name) : ""; }

  template <typename Number>
  std::optional<Number> number(const std::string& name) const {
    if (!has(name)) {
      return std::nullopt;
    }
    const std::optional<Number> value = parse_number<Number>(text(name));
    if (!value || *value < 0 || !std::isfinite(*value)) {
      throw Error("-{} must be a number that is not negative, not '{}'", name, printable(text(name)));
    }
    return value;
  }

  std::optional<ApiIndex> api(const std::string& name) const {
    const std::optional<int> device = number<int>(name + "-device");
    if (!device || has("disable-" + name)) {
      return std::nullopt;
    }
    return ApiIndex{number<int>(name + "-platform").value_or(0), *device};
  }

 private:
  std::map<std::string, std::string> values_;
};

std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
  std::uint32_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

}  // namespace

std::string executable_name(int core_type) {
  return fmt::format("FahCore_{:02x}", core_type);
}

std::vector<std::string> to_arguments(const Launch& launch) {
  ArgumentList list;
  list.add("-dir", launch.directory);
  list.add("-suffix", "01");
  list.add("-version", kV8Version);
  list.add("-lifeline", launch.lifeline_pid);
  if (const std::optional<GpuChoice>& gpu = launch.gpu) {
    list.add("-gpu-uuid", gpu->uuid);
    list.add("-gpu-platform", gpu->cuda ? "cuda" : "opencl");
    list.add("-gpu-vendor", gpu->vendor);
    list.add_api("opencl", gpu->opencl);
    list.add_api("cuda", gpu->cuda);
    list.add_api("hip", gpu->hip);
    if (gpu->opencl) {
      list.add("-gpu", gpu->opencl->device);
    }
    list.add("-gpu-pci", gpu->pci);
  } else if (launch.cpus > 0) {
    list.add("-np", launch.cpus);
  }
  if (launch.checkpoint_minutes != Launch{}.checkpoint_minutes) {
    list.add("-checkpoint", launch.checkpoint_minutes);
  }
  list.add("-inputs", launch.inputs);
  list.add("-platform", launch.platform);
  if (launch.steps) {
    list.add("-steps", *launch.steps);
  }
  if (launch.velocity_temperature) {
    list.add("-temperature", *launch.velocity_temperature);
  }
  if (launch.keep_outputs) {
    list.words.emplace_back("-keep-outputs");
  }
  if (launch.keep_velocities) {
    list.words.emplace_back("-keep-velocities");
  }
  if (launch.allow_mixed) {
    list.words.emplace_back("-allow-mixed");
  }
  if (launch.hold) {
    list.words.emplace_back("-hold");
  }
  if (launch.shared) {
    list.words.emplace_back("-shared");
  }
  if (launch.blocking_sync) {
    list.words.emplace_back("-blocking-sync");
  }
  if (!launch.fast_path) {
    list.words.emplace_back("-disable-fast-path");
  }
  if (launch.task != Task::kFold) {
    list.words.emplace_back(launch.task == Task::kSelfTest ? "-self-test" : "-hand-back");
  }
  return list.words;
}

Launch parse_arguments(const std::vector<std::string>& arguments) {
  const ArgumentMap given(arguments);
  Launch launch{
      .task = given.has("self-test")   ? Task::kSelfTest
              : given.has("hand-back") ? Task::kHandBack
                                       : Task::kFold,
      .directory = given.text("dir"),
      .lifeline_pid = given.number<int>("lifeline").value_or(0),
      .cpus = given.number<int>("np").value_or(0),
      .checkpoint_minutes = given.number<double>("checkpoint").value_or(Launch{}.checkpoint_minutes),
      .hold = given.has("hold"),
      .shared = given.has("shared"),
      .blocking_sync = given.has("blocking-sync"),
      .fast_path = !given.has("disable-fast-path"),
      .inputs = given.text("inputs"),
      .platform = given.text("platform"),
      .steps = given.number<std::int64_t>("steps"),
      .velocity_temperature = given.number<double>("temperature"),
      .keep_velocities = given.has("keep-velocities"),
      .keep_outputs = given.has("keep-outputs"),
      .allow_mixed = given.has("allow-mixed")};
  if (launch.directory.empty()) {
    throw Error("-dir is missing; a core is meant to be started by pleatd or by 'pleatctl run'");
  }
  GpuChoice gpu{given.text("gpu-uuid"), given.text("gpu-pci"), given.text("gpu-vendor"),
                given.api("cuda"),      given.api("hip"),      given.api("opencl")};
  if (!given.has("opencl-device") && given.has("gpu")) {
    gpu.opencl = ApiIndex{given.number<int>("opencl-platform").value_or(0), *given.number<int>("gpu")};
  }
  if (gpu != GpuChoice{} || given.has("gpu-platform")) {
    launch.gpu = std::move(gpu);
  }
  return launch;
}

std::string encode(const UnitInfo& info) {
  std::string bytes(512, '\0');
  std::memcpy(bytes.data(), &info.core_type, sizeof info.core_type);
  std::memcpy(&bytes[kInfoTotalOffset], &info.total, sizeof info.total);
  std::memcpy(&bytes[kInfoDoneOffset], &info.done, sizeof info.done);
  return bytes;
}

std::optional<UnitInfo> decode_unit_info(std::string_view bytes) {
  if (bytes.size() < kInfoDoneOffset + sizeof(std::uint32_t)) {
    return std::nullopt;
  }
  const UnitInfo info{static_cast<int>(word_at(bytes, 0)), word_at(bytes, kInfoTotalOffset),
                      word_at(bytes, kInfoDoneOffset)};
  return info.total > 0 && info.done <= info.total ? std::optional(info) : std::nullopt;
}

}  // namespace pleat::coreapi
