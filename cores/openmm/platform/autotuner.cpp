#include "autotuner.h"

#include <algorithm>
#include <cmath>

#include "pleat/contracts/coreapi/device_memory.h"

namespace pleat::core {
namespace {

using namespace std::chrono_literals;

/// A shorter unit could end before the trial does.
constexpr std::int64_t kLeastSteps = 5000;
constexpr Autotuner::Seconds kWarmUp = 500ms;
constexpr Autotuner::Seconds kTurn = 700ms;
constexpr int kTurns = 2;
constexpr std::int64_t kSettlingSteps = 10;
/// OpenMM sorts the atoms on the host this often, so each turn holds a whole number of those pauses.
constexpr std::int64_t kSortInterval = 250;
/// A difference that one turn is enough to show, and one that is too small to matter.
constexpr double kClear = 0.05;
constexpr double kSlight = 0.01;

}  // namespace

Autotuner::Autotuner(const Session& session, const Unit& unit, const Model& model, Simulation& simulation)
    : session_(session), simulation_(simulation), memory_(session, unit, simulation.identity()) {
  const Target& target = simulation.target();
  if (is_host_platform(target.identity.platform) || target.identity.fast_path) {
    return;
  }
  const std::vector<Tuning> rivals = memory_.rivals();
  if (rivals.empty() || session.launch.shared || unit.settings.steps - simulation.step() < kLeastSteps ||
      !coreapi::fits_on_device(std::ssize(rivals) + 1, model.atoms(), target.memory_bytes)) {
    session.log.say("  Settings: {}", describe(target.tuning, target.identity.platform));
    return;
  }
  memory_.note_attempt();
  contenders_.push_back({target.tuning});
  try {
    for (const Tuning& rival : rivals) {
      add_rival(model, rival);
    }
  } catch (const BadState& error) {
    session.log.say("  Cannot try other settings: {}", error.what());
    contenders_.clear();
  }
}

Autotuner::~Autotuner() {
  // After a driver's error, the spare contexts cannot be destroyed either. The process is about to end.
  for (Contender& contender : contenders_) {
    if (std::uncaught_exceptions() > 0) {
      std::ignore = contender.spare.release();
    }
  }
}

void Autotuner::add_rival(const Model& model, const Tuning& tuning) {
  Target target = simulation_.target();
  target.tuning = tuning;
  auto rival = std::make_unique<Simulation>(model, target);
  // These steps compile what is compiled on first use, and are then forgotten.
  rival->copy_from(simulation_);
  rival->advance(kSettlingSteps);
  rival->state(OpenMM::State::Energy);
  contenders_.push_back({tuning, std::move(rival)});
  session_.client.count_activity();
}

std::int64_t Autotuner::steps_left_in_turn() const {
  if (contenders_.empty() || turn_steps_ == 0) {
    return INT64_MAX;
  }
  return (steps_in_turn_ < 0 ? 0 : turn_steps_) - steps_in_turn_;
}

void Autotuner::after_slice(std::int64_t steps, Seconds busy) {
  if (contenders_.empty()) {
    return;
  }
  Contender& contender = contenders_[current_];
  if (steps_in_turn_ >= 0) {
    contender.steps += steps;
    contender.busy += busy;
  }
  if (turn_steps_ == 0) {
    if (contender.busy >= kWarmUp) {
      turn_steps_ = kSortInterval * std::max<std::int64_t>(
                                        1, std::llround(contender.speed() * kTurn.count() / kSortInterval));
      contender = {contender.tuning};
    }
    return;
  }
  steps_in_turn_ += steps;
  if (steps_in_turn_ == turn_steps_) {
    contender.turns += 1;
    next_turn();
  }
}

bool Autotuner::needs_turn(std::size_t index) const {
  const Contender& contender = contenders_[index];
  if (contender.turns == 0 || contender.turns == kTurns) {
    return contender.turns == 0;
  }
  const auto is_close = [&](const Contender& rival) {
    return std::abs(rival.speed() / contenders_[0].speed() - 1) < kClear;
  };
  return index > 0 ? is_close(contender) : std::any_of(contenders_.begin() + 1, contenders_.end(), is_close);
}

void Autotuner::next_turn() {
  for (std::size_t ahead = 1; ahead <= contenders_.size(); ++ahead) {
    if (const std::size_t index = (current_ + ahead) % contenders_.size(); needs_turn(index)) {
      move_to(index);
      steps_in_turn_ = -kSettlingSteps;
      return;
    }
  }
  decide();
}

void Autotuner::move_to(std::size_t index) {
  if (index != current_) {
    simulation_.move_into(*contenders_[index].spare);
    contenders_[current_].spare = std::move(contenders_[index].spare);
    current_ = index;
  }
}

/// The two settings are taken to be independent. If both rivals win, this launch goes on with the first, and
/// later ones have both changes.
void Autotuner::decide() {
  const Contender& usual = contenders_[0];
  const std::string platform = simulation_.identity().platform;
  Tuning best = usual.tuning;
  std::size_t winner = 0;
  for (std::size_t index = 1; index < contenders_.size(); ++index) {
    const Contender& rival = contenders_[index];
    const double gain = rival.speed() / usual.speed() - 1;
    const bool spares_cpu = rival.tuning.blocking_sync != usual.tuning.blocking_sync;
    session_.log.say("Autotuner of {}: {:+.1f}% speed", describe(rival.tuning, platform), gain * 100);
    if (gain > (spares_cpu ? -kSlight : kSlight)) {
      (spares_cpu ? best.blocking_sync : best.disable_pme_stream) = true;
      winner = winner == 0 ? index : winner;
    }
  }
  session_.log.say("Settings for this project on this device: {}", describe(best, platform));
  memory_.remember(best);
  move_to(winner);
  contenders_.clear();
}

}  // namespace pleat::core
