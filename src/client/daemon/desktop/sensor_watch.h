// Keeps a child reading the sensors of the cards that are in use, and none when there are none.
#pragma once

#include "pleat/base/lines.h"
#include "pleat/host/sensors/sensors.h"

#include "services.h"

namespace pleat::daemon {

class SensorWatch {
 public:
  explicit SensorWatch(const Services& services);

  /// Each card's key is its slot, for which SensorsRead events then come.
  void watch(std::vector<host::SensedCard> cards);

 private:
  void start();
  void stop();
  void hear(std::string_view line);
  void fail(const std::string& why);

  const Services& services_;
  std::vector<host::SensedCard> cards_;
  std::shared_ptr<io::Process> child_;
  std::optional<LineSplitter> lines_;
  std::optional<io::Stream> output_;
  /// For the child to say something, or until a failed one is replaced.
  io::Timer patience_;
};

}  // namespace pleat::daemon
