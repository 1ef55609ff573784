#include "live_options.h"

#include "pleat/base/error.h"
#include "pleat/base/limits.h"
#include "pleat/base/text.h"
#include "pleat/client/config/labs.h"
#include "pleat/client/config/lookup.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/shown.h"
#include "pleat/client/runner/failure.h"

namespace pleat::daemon {
namespace {

/// Without "FILE:LINE: ", since lines move as a file is edited.
std::string gist(const std::string& warning) {
  const std::size_t colon = warning.find(": ");
  return colon == std::string::npos ? warning : warning.substr(colon + 2);
}

void log_changes(const config::Config& before, const config::Config& after) {
  for (const config::Option& option : config::options()) {
    const std::string value = config::Lookup(after.values).text(option.name);
    if (value != config::Lookup(before.values).text(option.name)) {
      log::info("Option {} is now '{}'", option.name,
                config::masked(option, value, config::Secrets::kPublic));
    }
    if (before.overrides.contains(option.name) && !after.overrides.contains(option.name)) {
      log::info("A flag or variable also sets {}, and will win again at the next start", option.name);
    }
  }
  if (before.labs != after.labs) {
    log::info("The labs' options have changed");
  }
  if (before.slots != after.slots) {
    log::info("The slots' options have changed");
  }
}

}  // namespace

LiveOptions::LiveOptions(io::EventLoop& loop, config::Config config,
                         const std::map<engine::SlotId, engine::PlannedSlot>& slots,
                         std::function<void()> on_change)
    : at_start_(config.values),
      config_(std::move(config)),
      slots_(slots),
      on_change_(std::move(on_change)),
      watch_(loop, [this] { reload(); }) {
  adopt(check(config_));
  // The file may have been saved between its reading and the start of the watch.
  loop.post([this] { reload(); });
}

std::shared_ptr<const config::Settings> LiveOptions::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

runner::Labs LiveOptions::labs() const {
  const std::lock_guard lock(mutex_);
  return labs_;
}

engine::Policy LiveOptions::policy() const {
  return engine::to_policy(*settings(), runner::ids_of(labs()));
}

void LiveOptions::reload() {
  config::protect_secrets(config_);
  std::optional<Checked> next;
  // The fault may lie in one of these, so mending it counts as an edit.
  std::vector<fs::path> sought;
  try {
    config::Config config = read(&sought);
    for (const config::LabConfig& lab : config::all_labs(config)) {
      sought.emplace_back(config::Lookup(lab.values).text("trust-root"));
    }
    next = check(std::move(config));
  } catch (const std::exception& error) {
    const engine::Reason problem{
        join(split(error.what(), "\n"), "; "),
        "Mend " + config_.home.string() + "; until then the last good settings stay"};
    if (!bad_edit_ || bad_edit_->text != problem.text) {
      log::warning("{}. {}", problem.text, problem.remedy);
    }
    bad_edit_ = problem;
    watch(std::move(sought));
    return;
  }
  if (bad_edit_ || next->config.text != config_.text) {
    log::info("Read the configuration from {}", config_.home.string());
  }
  if (adopt(*std::move(next))) {
    on_change_();
  }
}

void LiveOptions::annotate(engine::Status& status) const {
  if (bad_edit_) {
    status.problems.push_back(*bad_edit_);
  }
  if (!status.reason && status.slots.empty()) {
    status.problems.push_back({"there is no slot to fold on", "Add a <slot>, or set gpu and smp to true"});
  }
  if (!deferred_.empty()) {
    status.problems.push_back(
        {"a change to " + join(deferred_, ", ") + " takes effect only at the start", "Restart pleatd"});
  }
}

void LiveOptions::edit(const std::vector<config::Edit>& edits, config::Reach from) {
  // The file may be newer than the last reload, and an edit in progress there must not be lost.
  config::Config base = config_;
  try {
    base = fs::exists(config_.home) ? read() : config_;
  } catch (const std::exception& error) {
    throw Error("{}. Mend that first; nothing was changed", error.what());
  }
  Checked next = check(config::apply_edits(base, edits, from, automatic_slots()));
  if (!next.config.text.empty() && config::save_config(next.config)) {
    log::info("Saving configuration to {}", config_.home.string());
  }
  if (adopt(std::move(next))) {
    on_change_();
  }
}

void LiveOptions::save(const std::optional<std::filesystem::path>& other, config::Reach from) {
  config::Config copy = config_;
  copy.text = copy.text.empty() ? "<config>\n</config>\n" : copy.text;
  copy.home = other ? (settings()->data_directory / *other).lexically_normal() : copy.home;
  if (other && from != config::Reach::kLocal) {
    throw Error("a file to save to cannot be named over the network; send save alone");
  }
  // Edits are saved as they are made, so a file that is there is as new as these options, or newer.
  if (copy.home != config_.home || !fs::exists(copy.home)) {
    config::save_config(copy);
    log::info("Saving configuration to {}", copy.home.string());
  }
}

config::Config LiveOptions::read(std::vector<fs::path>* sought) const {
  if (config_.file.empty() && !fs::exists(config_.home)) {
    return config_;
  }
  // A pipe, as in --config <(...), can be read only once.
  if (fs::exists(config_.home) && !fs::is_regular_file(config_.home)) {
    return config_;
  }
  return config::with_text(config_, read_file(config_.home, limits::kMessageBytes), sought);
}

LiveOptions::Checked LiveOptions::check(config::Config config) const {
  Checked checked{.config = config};
  for (const config::Option& option : config::options()) {
    const std::string name(option.name);
    if (option.applies == config::Applies::kAtStart &&
        config::Lookup(config.values).text(name) != config::Lookup(at_start_).text(name)) {
      checked.deferred.push_back(name);
      config.values.erase(name);
      if (at_start_.contains(name)) {
        config.values[name] = at_start_.at(name);
      }
    }
  }
  checked.settings = config::to_settings(config);
  checked.labs = runner::load_labs(checked.settings);
  return checked;
}

bool LiveOptions::adopt(Checked next) {
  const std::vector<engine::LabId> ids = runner::ids_of(next.labs);
  const bool changed = ids != runner::ids_of(labs_) || next.config.values != config_.values ||
                       next.config.slots != config_.slots || next.config.labs != config_.labs;
  log::open(next.settings.log);
  log_news(next, config::protect_secrets(next.config));
  for (const runner::Lab& lab : labs_) {
    if (lab.leaving == config::Leaving::kNo && std::ranges::count(ids, lab.id()) == 0) {
      log::info("The options no longer name the root of {}. Any unit from that lab is still finished for it",
                lab.name);
    }
  }
  config_ = std::move(next.config);
  deferred_ = std::move(next.deferred);
  bad_edit_.reset();
  {
    const std::lock_guard lock(mutex_);
    settings_ = std::make_shared<config::Settings>(std::move(next.settings));
    labs_ = std::move(next.labs);
  }
  watch();
  return changed;
}

void LiveOptions::log_news(const Checked& next, const std::vector<std::string>& exposed) {
  log_changes(config_, next.config);
  std::vector<std::string> warnings = next.config.warnings;
  std::ranges::copy(exposed, std::back_inserter(warnings));
  for (const std::string& warning : warnings) {
    if (warned_.insert(gist(warning)).second) {
      log::warning("{}", warning);
    }
  }
  if (!next.deferred.empty() && next.deferred != deferred_) {
    log::warning("A change to {} takes effect only at the start. Restart pleatd", join(next.deferred, ", "));
  }
}

void LiveOptions::watch(std::vector<fs::path> more) {
  more.insert(more.end(), config_.included.begin(), config_.included.end());
  more.push_back(config_.home);
  for (const runner::Lab& lab : labs_) {
    more.push_back(lab.trust_root);
  }
  std::erase(more, fs::path());
  try {
    watch_.watch(more);
  } catch (const SystemError& error) {
    if (warned_.insert(error.what()).second) {
      log::warning("An edit of the configuration may go unnoticed: {}. Send SIGHUP after each", error.what());
    }
  }
}

std::vector<config::SlotConfig> LiveOptions::automatic_slots() const {
  std::vector<config::SlotConfig> automatic;
  for (const auto& [id, slot] : slots_) {
    if (config_.slots.empty() && !slot.spec.retiring) {
      automatic.push_back({id, slot.spec.type});
      if (slot.gpu) {
        automatic.back().values["gpu-id"] = slot.gpu->id;
      }
    }
  }
  return automatic;
}

}  // namespace pleat::daemon
