// The ways in which a batch job ends: by its time limit or for want of work, and with its units handed back.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "part.h"

namespace pleat::daemon {

/// Schedulers' scripts depend on these numbers. 1 is any other failure, and 2 a bad command line.
enum class Ending {
  kAsAsked = 0,
  kNoWork = 3,
  kNoServer = 4,
  kCannotFold = 5,
  kOutOfTime = 6,
  kUnitsKept = 7
};

/// Does nothing, and sets no timer, unless one of its options is set.
class Batch {
 public:
  Batch(const Services& services, control::Backend& backend);

  void on_configured();
  void on_step(const engine::Event& event, const engine::Effects& effects);
  /// Starts handing the units back if that is wanted, and is true until it has ended.
  bool delays_shutdown();
  /// The longest that handing back can add to a stop.
  Duration hand_back_time() const { return rules_.hand_back ? rules_.hand_back_timeout : Duration{}; }

 private:
  struct Rules {
    std::optional<Duration> max_run_time;
    std::optional<Duration> no_work_wait;
    bool hand_back = false;
    Duration hand_back_timeout{};
  };
  enum class Stage { kWorking, kHandingBack, kEnded };

  void read_rules();
  void look();
  void look_again_by(MonoTime time);
  std::optional<Ending> lack_of_work(const engine::Status& status);
  void end(Ending ending, const std::string& why);
  void take_no_more_work();
  void hand_back(const engine::Status& status);

  const Services& services_;
  control::Backend& backend_;
  Rules rules_;
  Stage stage_ = Stage::kWorking;
  MonoTime started_ = mono_now();
  MonoTime last_folding_ = started_;
  /// At the last look, something was folding or everything was paused.
  bool content_ = false;
  /// How the last dealing with a server failed, unless another has begun or succeeded since.
  std::optional<engine::Failure> failure_;
  MonoTime hand_back_deadline_;
  std::set<engine::SlotId> closed_slots_;
  std::map<engine::UnitId, int> hand_back_tries_;
  std::optional<MonoTime> next_look_;
  io::Timer timer_;
};

}  // namespace pleat::daemon
