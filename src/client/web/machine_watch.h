// Keeps asking the listed machines for as long as a page shows them. Each is asked on a thread of its own, so
// one that is away holds up no other.
#pragma once

#include <map>

#include "pleat/client/control/machines.h"
#include "pleat/client/web/session.h"

namespace pleat::web {

class MachineWatch {
 public:
  explicit MachineWatch(const Sources& sources) : sources_(sources) {}

  /// What is known now, this machine first. Asks those that are due again.
  std::vector<control::MachineReport> reports(const engine::Status& status, MonoTime now);
  /// To one machine, or to all. `on_done` gets the addresses of those that it did not reach.
  void order(const std::optional<std::string>& address, engine::Intent intent,
             const std::function<void(const std::vector<std::string>&)>& on_done);

 private:
  struct Machine {
    config::MachineConfig config;
    control::MachineReport report;
    /// Absent while it is being asked.
    std::optional<MonoTime> due = MonoTime{};
  };

  void follow_list();
  void ask(const std::shared_ptr<Machine>& machine, std::optional<engine::Intent> intent,
           const std::function<void(const control::MachineReport&)>& on_answer);

  const Sources& sources_;
  std::vector<std::shared_ptr<Machine>> machines_;
};

}  // namespace pleat::web
