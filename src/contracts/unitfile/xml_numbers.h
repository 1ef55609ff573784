// Which attributes OpenMM reads as numbers. It reads as far as it can, and says nothing of the rest.
#pragma once

#include <string_view>

#include "pleat/contracts/unitfile/xml.h"

namespace pleat::unitfile {

enum class ValueKind { kText, kReal, kWhole };

/// As far as the attribute's name tells.
ValueKind usual_kind_of(std::string_view attribute);
/// The number's name that an unknown attribute of a force or an integrator nearly has.
std::optional<std::string> misspelling_of(std::string_view attribute);

/// Throws unless OpenMM would read all of the value.
void check_value(const XmlElement& element, std::string_view attribute, const char* value, ValueKind usual,
                 Values asked);

}  // namespace pleat::unitfile
