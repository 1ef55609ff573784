#include "openmm_xml.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <functional>
#include <set>

#include <expat.h>

#include "pleat/archive/compression.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

namespace pleat::server {
namespace {

// Expat keeps the open elements, the tag that it is reading and every distinct name. These bound all three.
constexpr std::size_t kMaxDepth = 64;
constexpr std::uint64_t kMaxTagBytes = 4 * limits::kMiB;
constexpr std::size_t kMaxNameBytes = 4 * limits::kMiB;

/// Takes "NaN" and "Infinity", as OpenMM writes them.
std::optional<double> to_number(const char* text) {
  if (const std::optional<double> number = parse_number<double>(text)) {
    return number;
  }
  // Slower, but also takes a plus sign and numbers out of range.
  char* end = nullptr;
  const double number = std::strtod(text, &end);
  return end != text && *end == '\0' ? std::optional(number) : std::nullopt;
}

struct Element {
  /// From the root down to this element.
  const std::vector<std::string>& path;
  /// Names and values in turn, then null.
  const char** attributes;

  bool is_root() const { return path.size() == 1; }
  bool is_item_of(std::string_view list) const { return path.size() == 3 && path[1] == list; }

  const char* find(std::string_view name) const {
    for (const char** pair = attributes; *pair != nullptr; pair += 2) {
      if (name == pair[0]) {
        return pair[1];
      }
    }
    return nullptr;
  }

  std::string_view type() const {
    return find("type") != nullptr ? find("type") : std::string_view(path.back());
  }

  double number(std::string_view name) const {
    const char* text = find(name);
    if (const std::optional<double> value = text != nullptr ? to_number(text) : std::nullopt) {
      return *value;
    }
    throw Error("<{}> has no number '{}'", printable(path.back(), 80), name);
  }

  std::optional<double> positive(std::string_view name) const {
    return find(name) != nullptr && number(name) > 0 ? std::optional(number(name)) : std::nullopt;
  }

  double squared_length() const {
    return std::pow(number("x"), 2) + std::pow(number("y"), 2) + std::pow(number("z"), 2);
  }
};

class Scanner {
 public:
  /// The root's type must end with `kind`.
  Scanner(std::string_view kind, std::function<void(const Element&)> visit)
      : kind_(kind), visit_(std::move(visit)), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char** attributes) {
          static_cast<Scanner*>(self)->open(name, attributes);
        },
        [](void* self, const char*) { static_cast<Scanner*>(self)->path_.pop_back(); });
    XML_SetStartDoctypeDeclHandler(parser_.get(), [](void* self, const char*, const char*, const char*, int) {
      static_cast<Scanner*>(self)->stop("OpenMM's XML has no DOCTYPE");
    });
  }

  void scan(const fs::path& file, const std::string& what) {
    InputFile input(file);
    scan(input, archive::compression_of(file.string()), what);
  }

  void scan(Source& input, archive::Compression compression, const std::string& what) {
    archive::Decompressor text(input, compression, what);
    const Block buffer;
    const std::span<char> block = buffer.room();
    std::uint64_t fed = 0;
    for (bool last = false; !last;) {
      const std::size_t count = read_fully(text, block);
      last = count < block.size();
      fed += count;
      if (XML_Parse(parser_.get(), block.data(), static_cast<int>(count), last ? 1 : 0) != XML_STATUS_OK) {
        stop(fmt::format("the XML is broken: {}", XML_ErrorString(XML_GetErrorCode(parser_.get()))));
      } else if (fed - static_cast<std::uint64_t>(
                           std::max<XML_Index>(0, XML_GetCurrentByteIndex(parser_.get()))) >
                 kMaxTagBytes) {
        stop(fmt::format("a tag is longer than the limit of {}", format_size(kMaxTagBytes)));
      }
      if (!problem_.empty()) {
        throw Error("{}:{}", what, problem_);
      }
    }
  }

 private:
  // Exceptions must not cross expat's C frames.
  void open(const char* name, const char** attributes) {
    path_.emplace_back(name);
    try {
      const Element element{path_, attributes};
      check(element);
      visit_(element);
    } catch (const Error& error) {
      stop(error.what());
    }
  }

  void check(const Element& element) {
    if (element.is_root() && !element.type().ends_with(kind_)) {
      throw Error("this is not an OpenMM {}: its type is '{}'", kind_, printable(element.type(), 80));
    }
    if (path_.size() > kMaxDepth) {
      throw Error("elements are nested deeper than the limit of {}", kMaxDepth);
    }
    count_name(path_.back());
    for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
      count_name(pair[0]);
      if (std::string_view(pair[0]) != "name" && !std::isfinite(to_number(pair[1]).value_or(0))) {
        throw Error("<{}> has {}=\"{}\", which is not a finite number", printable(path_.back(), 80),
                    printable(pair[0], 80), printable(pair[1], 80));
      }
    }
  }

  void count_name(std::string_view name) {
    constexpr std::size_t kOverhead = 64;
    if (!names_.contains(name)) {
      names_.emplace(name);
      name_bytes_ += name.size() + kOverhead;
      if (name_bytes_ > kMaxNameBytes) {
        throw Error("there are too many different element and attribute names");
      }
    }
  }

  void stop(std::string_view cause) {
    if (problem_.empty()) {
      problem_ = fmt::format("{}: {}", XML_GetCurrentLineNumber(parser_.get()), cause);
      XML_StopParser(parser_.get(), XML_FALSE);
    }
  }

  std::string_view kind_;
  std::function<void(const Element&)> visit_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_;
  std::vector<std::string> path_;
  std::set<std::string, std::less<>> names_;
  std::size_t name_bytes_ = 0;
  std::string problem_;
};

/// By convention, a CustomIntegrator with a thermostat has a global variable kT. It is an element of its own
/// in version 3 of the integrator's XML, and an attribute in older versions and in a State.
std::optional<double> custom_temperature(const Element& element) {
  std::optional<double> kt;
  if (element.path.back() == "GlobalVariables") {
    kt = element.positive("kT");
  } else if (const char* name = element.find("name");
             element.path.back() == "Variable" && name != nullptr && std::string_view(name) == "kT") {
    kt = element.positive("value");
  }
  return kt ? std::optional(*kt / kGasConstant) : std::nullopt;
}

}  // namespace

SystemFacts scan_system(const fs::path& file, const std::string& what) {
  SystemFacts facts;
  Scanner("System", [&](const Element& element) {
    if (element.is_item_of("Particles")) {
      facts.masses.push_back(element.number("mass"));
      facts.degrees_of_freedom += facts.masses.back() > 0 ? 3 : 0;
    } else if (element.is_item_of("Constraints")) {
      facts.degrees_of_freedom -= 1;
    } else if (element.is_item_of("Forces") && element.type() == "CMMotionRemover") {
      facts.degrees_of_freedom -= 3;
    } else if (element.is_item_of("Forces") && !facts.temperature) {
      facts.temperature = element.positive("temperature");
    }
  }).scan(file, what);
  return facts;
}

std::optional<double> scan_integrator(const fs::path& file, const std::string& what) {
  std::optional<double> temperature;
  Scanner("Integrator", [&](const Element& element) {
    if (!temperature) {
      temperature = element.positive("temperature");
    }
    if (!temperature) {
      temperature = custom_temperature(element);
    }
  }).scan(file, what);
  return temperature;
}

double scan_step_size(const fs::path& integrator) {
  std::optional<double> step;
  Scanner("Integrator", [&](const Element& element) {
    step = step ? step : element.positive("stepSize");
  }).scan(integrator, integrator.string());
  return step.value_or(0);
}

StateFacts scan_state(const fs::path& file, const std::string& what, std::span<const double> masses) {
  InputFile input(file);
  return scan_state(input, archive::compression_of(file.string()), what, masses);
}

StateFacts scan_state(Source& input, archive::Compression compression, const std::string& what,
                      std::span<const double> masses) {
  StateFacts facts;
  int box_vectors = 0;
  bool has_time = false;
  Scanner("State", [&](const Element& element) {
    box_vectors += element.is_item_of("PeriodicBoxVectors") ? 1 : 0;
    if (element.is_root() && element.find("time") != nullptr) {
      has_time = true;
      facts.time_ps = to_number(element.find("time")).value_or(0);
    }
    if (element.is_root() && element.find("stepCount") != nullptr) {
      facts.step = parse_number<std::int64_t>(element.find("stepCount"));
    } else if (element.is_item_of("Positions") || element.is_item_of("PeriodicBoxVectors")) {
      if (!std::isfinite(element.squared_length())) {
        throw Error("<{}> is too far out to compute with", printable(element.path.back(), 80));
      }
      facts.positions += element.path[1] == "Positions" ? 1 : 0;
    } else if (element.is_item_of("Velocities")) {
      const double squared_speed = element.squared_length();
      if (const auto atom = static_cast<std::size_t>(facts.velocities++); atom < masses.size()) {
        facts.kinetic_energy += masses[atom] * squared_speed / 2;
      }
    } else if (element.is_item_of("IntegratorParameters") && !facts.integrator_temperature) {
      facts.integrator_temperature = custom_temperature(element);
    } else if (element.path.back() == "Parameters") {
      const std::optional<double> andersen = element.positive("AndersenTemperature");
      facts.system_temperature = andersen ? andersen : element.positive("MonteCarloTemperature");
    }
  }).scan(input, compression, what);
  if (box_vectors != 3 || !has_time) {
    throw Error("{} lacks the {} that every OpenMM State has", what,
                has_time ? "three PeriodicBoxVectors" : "time");
  }
  return facts;
}

}  // namespace pleat::server
