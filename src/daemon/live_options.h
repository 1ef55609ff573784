// The options in effect.
#pragma once

#include <memory>

#include "pleat/config/editor.h"
#include "pleat/config/settings.h"

namespace pleat::daemon {

class LiveOptions : public config::Editor {
 public:
  explicit LiveOptions(config::Config config);

  /// From any thread.
  std::shared_ptr<const config::Settings> settings() const { return settings_; }

  const config::Config& config() const override { return config_; }
  void edit(const std::vector<config::Edit>& edits, config::Reach from) override;
  void save(const std::optional<std::filesystem::path>& other, config::Reach from) override;

 private:
  config::Config config_;
  std::shared_ptr<const config::Settings> settings_;
};

}  // namespace pleat::daemon
