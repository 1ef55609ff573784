#include "openmm_xml.h"

#include <cmath>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/unitfile/xml.h"

namespace pleat::server {
namespace {

double squared_norm(const unitfile::XmlElement& element) {
  return std::pow(element.number("x"), 2) + std::pow(element.number("y"), 2) +
         std::pow(element.number("z"), 2);
}

unitfile::XmlVisitor checking_finite(unitfile::XmlVisitor visit) {
  return [visit = std::move(visit)](const unitfile::XmlElement& element) {
    for (const char** pair = element.attributes; *pair != nullptr; pair += 2) {
      if (std::string_view(pair[0]) != "name" && !std::isfinite(unitfile::xml_number(pair[1]).value_or(0))) {
        throw Error("<{}> has {}=\"{}\", which is not a finite number", printable(element.name(), 80),
                    printable(pair[0], 80), printable(pair[1], 80));
      }
    }
    visit(element);
  };
}

}  // namespace

SystemFacts scan_system(const fs::path& file, const std::string& what) {
  SystemFacts facts;
  unitfile::read_xml(file, {what, "System"}, checking_finite([&](const unitfile::XmlElement& element) {
                       if (element.is_item_of("Particles")) {
                         facts.masses.push_back(element.number("mass"));
                         facts.degrees_of_freedom += facts.masses.back() > 0 ? 3 : 0;
                       } else if (element.is_item_of("Constraints")) {
                         facts.degrees_of_freedom -= 1;
                       } else if (element.is_item_of("Forces") && element.type() == "CMMotionRemover") {
                         facts.degrees_of_freedom -= 3;
                       }
                     }));
  return facts;
}

void scan_integrator(const fs::path& file, const std::string& what) {
  unitfile::read_xml(file, {what, "Integrator"}, checking_finite([](const unitfile::XmlElement&) {}));
}

double scan_step_size(const fs::path& integrator) {
  try {
    return unitfile::read_dynamics(integrator).step_ps;
  } catch (const SystemError&) {
    throw;
  } catch (const Error&) {
    // A project that was added under looser checks must still open. The core says what is wrong with it.
    return 0;
  }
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
  unitfile::read_xml(
      input, compression, {what, "State"}, checking_finite([&](const unitfile::XmlElement& element) {
        box_vectors += element.is_item_of("PeriodicBoxVectors") ? 1 : 0;
        if (element.is_root() && element.find("time") != nullptr) {
          has_time = true;
          facts.time_ps = unitfile::xml_number(element.find("time")).value_or(0);
        }
        if (element.is_root() && element.find("stepCount") != nullptr) {
          facts.step = parse_number<std::int64_t>(element.find("stepCount"));
        } else if (element.is_item_of("Positions") || element.is_item_of("PeriodicBoxVectors")) {
          if (!std::isfinite(squared_norm(element))) {
            throw Error("<{}> is too far out to compute with", printable(element.path.back(), 80));
          }
          facts.positions += element.path[1] == "Positions" ? 1 : 0;
        } else if (element.is_item_of("Velocities")) {
          const double squared_speed = squared_norm(element);
          if (const auto atom = static_cast<std::size_t>(facts.velocities++); atom < masses.size()) {
            facts.kinetic_energy += masses[atom] * squared_speed / 2;
          }
        }
      }));
  if (box_vectors != 3 || !has_time) {
    throw Error("{} lacks the {} that every OpenMM State has", what,
                has_time ? "three PeriodicBoxVectors" : "time");
  }
  return facts;
}

}  // namespace pleat::server
