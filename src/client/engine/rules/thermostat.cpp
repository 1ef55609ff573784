// A proportional-integral controller. A card answers a change of load twice: its chip within a second or two,
// and its cooler over about a minute, by up to 0.8 degrees for each percent in all. The gains are low enough
// that the quick answer cannot start a swing, and the integral is about as slow as the cooler. It works on
// changes of the demand, so nothing winds up while the card is cool.
#include "pleat/client/engine/thermostat.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pleat::engine {
namespace {

constexpr double kPercentPerDegree = 3.0;
constexpr double kPercentPerDegreeSecond = 0.1;
/// Sensors count whole degrees, and flicker.
constexpr double kSmoothingSeconds = 3;
/// A longer gap in the readings is a pause, over which nothing can be inferred.
constexpr double kLongestGapSeconds = 10;
/// A card that is warming quickly is eased off from this far below its target, lest it overshoot.
constexpr double kApproachDegrees = 25;
constexpr double kOverheatDegrees = 3;
constexpr int kLeastUsage = 5;

}  // namespace

void Thermostat::observe(double temperature_c, int target_c, int ceiling, MonoTime now) {
  const std::optional<MonoTime> before = std::exchange(observed_at_, now);
  double seconds = before ? std::chrono::duration<double>(now - *before).count() : 0;
  if (!before || seconds > kLongestGapSeconds) {
    smoothed_c_ = temperature_c;
    seconds = 0;
  }
  const double rise = (temperature_c - smoothed_c_) * seconds / (seconds + kSmoothingSeconds);
  smoothed_c_ += rise;
  const double excess = smoothed_c_ - target_c;
  const double least = std::min(kLeastUsage, ceiling);
  // A card that is too hot at first sight is treated as if it had just warmed up to there.
  const double headroom = !before && excess > 0 ? -excess : std::max(0.0, -excess - kApproachDegrees);
  const double most = std::max(least, ceiling + kPercentPerDegree * headroom);
  demand_ = std::clamp(demand_ - kPercentPerDegree * rise - kPercentPerDegreeSecond * excess * seconds, least,
                       most);

  if (demand_ >= ceiling) {
    usage_ = 100;
  } else if (std::abs(demand_ - usage_) >= 1 || demand_ <= least) {
    usage_ = static_cast<int>(std::lround(demand_));
  }
  overheated_ = overheated_ ? excess > 0 : demand_ <= least && excess > kOverheatDegrees;
}

}  // namespace pleat::engine
