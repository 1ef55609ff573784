#include "pleat/base/clock.h"

namespace pleat {

MonoTime mono_now() {
  return std::chrono::floor<Duration>(std::chrono::steady_clock::now());
}

}  // namespace pleat
