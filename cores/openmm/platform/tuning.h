// Which tuning suits a project on a device: what core.xml or the client fixes, and what a trial found.
#pragma once

#include <optional>
#include <vector>

#include "devices.h"
#include "input/unit.h"

namespace pleat::core {

/// One small file in the kernel cache's folder. Without that folder nothing is remembered, and so nothing is
/// tried.
class TuningMemory {
 public:
  TuningMemory(const Session& session, const Unit& unit, const coreapi::Opened& device);

  Tuning tuning() const;
  /// Those that are worth a trial against tuning(); each differs from it in one setting.
  std::vector<Tuning> rivals() const;

  /// A trial that keeps ending in a crash is given up, so that it cannot cost a unit its retries.
  void note_attempt();
  void remember(const Tuning& best);

 private:
  void write() const;

  std::string platform_;
  std::optional<bool> fixed_pme_;
  std::optional<bool> fixed_sync_;
  bool is_nvidia_;
  fs::path file_;
  int attempts_left_;
  Tuning best_;
};

/// "PME stream on, blocking sync off"
std::string describe(const Tuning& tuning, std::string_view platform);

}  // namespace pleat::core
