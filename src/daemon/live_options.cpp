#include "live_options.h"

#include "pleat/base/error.h"

namespace pleat::daemon {

LiveOptions::LiveOptions(config::Config config)
    : config_(std::move(config)),
      settings_(std::make_shared<config::Settings>(config::to_settings(config_))) {}

void LiveOptions::edit(const std::vector<config::Edit>& /*edits*/, config::Reach /*from*/) {
  throw Error("options are read only at the start; edit config.xml and restart pleatd");
}

void LiveOptions::save(const std::optional<std::filesystem::path>& /*other*/, config::Reach /*from*/) {
  throw Error("options are read only at the start, so there is nothing to save");
}

}  // namespace pleat::daemon
