// Runs the lines of one session, and holds what they leave behind.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "pleat/client/control/session.h"
#include "pleat/client/control/words.h"

#include "feeds.h"

namespace pleat::control {

inline constexpr std::size_t kMaxCommandBytes = 4096;
inline constexpr std::size_t kAnyCount = SIZE_MAX;

struct Command {
  enum Manner {
    kPlain,
    /// Takes its words unexpanded.
    kLazy,
    /// Needs no password.
    kOpen,
  };

  std::string_view name;
  std::string_view usage;
  std::size_t least_words;
  std::size_t most_words;
  std::string_view help;
  /// Returns the output, or throws an Error.
  std::string (*run)(Shell&, const Words&);
  Manner manner = kPlain;
};

std::span<const Command> folding_commands();
std::span<const Command> lab_commands();
std::span<const Command> option_commands();
std::span<const Command> session_commands();

struct Update {
  Duration period{};
  std::string expression;
  MonoTime due;
  /// Of the last push.
  std::optional<std::size_t> hash;
  std::shared_ptr<TrajectoryFeed> trajectory;
};

class Shell {
 public:
  explicit Shell(Surroundings& shared) : surroundings(shared), backend(shared.backend) {}

  /// Those that the present rights allow.
  std::vector<const Command*> commands() const;
  std::string run_line(std::string_view line);
  /// Evaluates the update that is most overdue. Empty if its output has not changed; nothing if none is due.
  std::optional<std::string> run_due_update();
  std::string expand(std::string_view word, Escapes escapes = Escapes::kValue);
  /// Whether sleep or wait-for-units still holds the prompt back.
  bool is_waiting();
  /// A slot's id; throws if there is no such slot.
  int slot(const std::string& word) const;

  Surroundings& surroundings;
  Backend& backend;
  Rights rights = Rights::kNone;
  MonoTime now;

  int heartbeats = 0;
  std::map<std::string, std::string, std::less<>> variables;
  std::map<int, Update> updates;
  /// The one that is being evaluated.
  Update* current_update = nullptr;
  std::optional<LogFeed> log;
  /// These go out before any other output.
  std::deque<std::shared_ptr<TrajectoryFeed>> trajectories;
  MonoTime sleep_until;
  std::set<engine::UnitId> awaited_units;
  bool shows_screensaver = false;
  bool quitting = false;

 private:
  /// Nothing if there is no such command or variable.
  std::optional<std::string> call(std::string_view line);

  int calls_ = 0;
  std::size_t expanded_bytes_ = 0;
};

/// Reads "name=value" or "name!". The first gives nothing for any other item, and the second throws.
std::optional<config::SetOption> parse_change(const std::string& item, std::optional<int> slot);
std::vector<config::SetOption> changes_of(std::span<const std::string> items, std::optional<int> slot);

std::string error_message(std::string_view text);

}  // namespace pleat::control
