#include "pleat/base/clock.h"
#include "pleat/system/windows/api.h"

namespace pleat {

/// Unlike the steady clock, this one stands still during a sleep, so no core seems to have stalled after one.
MonoTime mono_now() {
  constexpr ULONGLONG kTicksPerMs = 10'000;
  ULONGLONG ticks = 0;
  QueryUnbiasedInterruptTime(&ticks);
  return MonoTime(Duration(ticks / kTicksPerMs));
}

}  // namespace pleat
