// The status and the history, for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "pleat/client/engine/status.h"

namespace pleat::control {

std::string status_text(const engine::Status& status);
/// One line. docs/control.md describes the members.
std::string status_json(const engine::Status& status);
/// The labs alone, in the same two forms. The JSON is {"labs":[...]}.
std::string labs_text(const engine::Status& status);
std::string labs_json(const engine::Status& status);
double points_per_day(const engine::Status& status);
/// "1,250,375"
std::string grouped(double number);

/// The most units that one request may ask for.
inline constexpr int kMaxHistory = 10'000;

std::string history_text(const std::vector<engine::ClosedUnit>& units);
/// One line: {"units":[...]}
std::string history_json(const std::vector<engine::ClosedUnit>& units);
std::string history_csv(const std::vector<engine::ClosedUnit>& units);

}  // namespace pleat::control
