// The status for people and for programs.
#pragma once

#include <string>

#include "pleat/engine/status.h"

namespace pleat::control {

std::string status_text(const engine::Status& status);
/// One line. docs/control.md describes the members.
std::string status_json(const engine::Status& status);

}  // namespace pleat::control
