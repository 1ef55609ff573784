// The options in effect. They follow config.xml, and edits from the front ends are saved to it.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "pleat/client/config/editor.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/engine/slot_plan.h"
#include "pleat/client/engine/status.h"
#include "pleat/client/runner/lab.h"
#include "pleat/system/io/file_watch.h"

namespace pleat::daemon {

class LiveOptions : public config::Editor {
 public:
  /// Keeps a reference to `slots`, the daemon's current plan. `on_change` comes as soon as settings()
  /// differs.
  LiveOptions(io::EventLoop& loop, config::Config config,
              const std::map<engine::SlotId, engine::PlannedSlot>& slots, std::function<void()> on_change);

  /// As Services describes them.
  std::shared_ptr<const config::Settings> settings() const;
  runner::Labs labs() const;
  engine::Policy policy() const;

  /// Reads the file again. If it is bad, the options stay as they are and annotate() says why.
  void reload();
  void annotate(engine::Status& status) const;

  const config::Config& config() const override { return config_; }
  void edit(const std::vector<config::Edit>& edits, config::Reach from) override;
  void save(const std::optional<std::filesystem::path>& other, config::Reach from) override;

 private:
  /// Options that have passed every check.
  struct Checked {
    config::Config config;
    config::Settings settings;
    runner::Labs labs;
    /// The options that differ from `settings` until the next start.
    std::vector<std::string> deferred;
  };

  config::Config read(std::vector<fs::path>* sought = nullptr) const;
  Checked check(config::Config config) const;
  /// Returns whether anything changed.
  bool adopt(Checked next);
  void log_news(const Checked& next, const std::vector<std::string>& exposed);
  /// The files in use, and `more`.
  void watch(std::vector<fs::path> more = {});
  std::vector<config::SlotConfig> automatic_slots() const;

  const config::Values at_start_;
  config::Config config_;
  const std::map<engine::SlotId, engine::PlannedSlot>& slots_;
  std::function<void()> on_change_;
  std::optional<engine::Reason> bad_edit_;
  std::vector<std::string> deferred_;
  std::set<std::string> warned_;
  io::FileWatch watch_;

  /// Guards the members below it.
  mutable std::mutex mutex_;
  std::shared_ptr<const config::Settings> settings_;
  runner::Labs labs_;
};

}  // namespace pleat::daemon
