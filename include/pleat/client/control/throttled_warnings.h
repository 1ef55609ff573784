// Warnings that a peer can cause again and again. It must not be able to fill the log.
#pragma once

#include <set>
#include <string>

#include "pleat/base/clock.h"

namespace pleat::control {

class ThrottledWarnings {
 public:
  /// Logs a few different ones in any ten minutes, and drops the rest.
  void warn(const std::string& text);

 private:
  std::set<std::string> recent_;
  MonoTime until_;
};

}  // namespace pleat::control
