#include "shell.h"

#include <algorithm>

#include "pleat/base/error.h"
#include "pleat/base/text.h"
#include "pleat/client/control/commands.h"
#include "pleat/client/control/pyon.h"

namespace pleat::control {
namespace {

/// For one line or update, with all that it expands.
constexpr int kMaxCalls = 32;
constexpr std::size_t kMaxExpandedBytes = 256 << 10;

std::string_view first_word(std::string_view line) {
  return line.substr(0, line.find_first_of(" \t"));
}

/// Only the outermost call turns a failure into output, so that no command acts on another's error message.
template <typename Body>
std::string reporting_failure(Body body) {
  try {
    return body();
  } catch (const Error& error) {
    return error_message(error.what());
  } catch (const fs::filesystem_error& error) {
    return error_message(error.what());
  }
}

}  // namespace

std::string error_message(std::string_view text) {
  return pyon_message("error", pyon_string(text));
}

std::vector<const Command*> Shell::commands() const {
  std::vector<const Command*> allowed;
  for (const std::span<const Command> table :
       {folding_commands(), option_commands(), lab_commands(), session_commands()}) {
    for (const Command& command : table) {
      if (rights >= Rights::kWatcher || command.manner == Command::kOpen) {
        allowed.push_back(&command);
      }
    }
  }
  return allowed;
}

std::optional<std::string> Shell::call(std::string_view line) {
  const std::string_view name = first_word(line);
  if (++calls_ > kMaxCalls) {
    throw Error("a line may run at most {} commands", kMaxCalls);
  }
  const std::vector<const Command*> allowed = commands();
  const auto found = std::ranges::find(allowed, name, &Command::name);
  if (found == allowed.end()) {
    const auto variable = variables.find(name);
    return variable != variables.end() ? std::optional(variable->second) : std::nullopt;
  }
  if (line.size() > kMaxCommandBytes) {
    throw Error("the line is longer than {} bytes, so none of it was run", kMaxCommandBytes);
  }
  const Command& command = **found;
  Words words = split_words(line.substr(name.size()));
  if (words.size() < command.least_words || words.size() > command.most_words) {
    return fmt::format("ERROR: Invalid number of arguments {} for function '{}'\n", words.size(), name);
  }
  if (command.manner != Command::kLazy) {
    for (std::string& word : words) {
      word = expand(word);
    }
  }
  return command.run(*this, words);
}

std::string Shell::expand(std::string_view word, Escapes escapes) {
  return expand_word(word, escapes, [this](std::string_view line) {
    std::string output = call(trim(line)).value_or("");
    expanded_bytes_ += output.size();
    if (expanded_bytes_ > kMaxExpandedBytes) {
      throw Error("the line expands to more than {}; run its commands one by one",
                  format_size(kMaxExpandedBytes));
    }
    return output;
  });
}

std::string Shell::run_line(std::string_view line) {
  expanded_bytes_ = calls_ = 0;
  return reporting_failure([&] {
    return call(line).value_or(
        fmt::format("ERROR: unknown command or variable '{}'\n", printable(first_word(line), 80)));
  });
}

std::optional<std::string> Shell::run_due_update() {
  const auto first =
      std::ranges::min_element(updates, {}, [](const auto& entry) { return entry.second.due; });
  if (first == updates.end() || first->second.due > now) {
    return std::nullopt;
  }
  Update& update = first->second;
  update.due = now + update.period;
  expanded_bytes_ = calls_ = 0;
  current_update = &update;
  const std::string output = reporting_failure([&] { return expand(update.expression, Escapes::kEval); });
  current_update = nullptr;
  const std::size_t hash = std::hash<std::string>()(output);
  return std::exchange(update.hash, hash) == hash ? "" : output;
}

bool Shell::is_waiting() {
  if (!awaited_units.empty() &&
      std::ranges::none_of(backend.status().units, [&](const engine::UnitStatus& unit) {
        return unit.running && awaited_units.contains(unit.record.terms.id);
      })) {
    awaited_units.clear();
  }
  return now < sleep_until || !awaited_units.empty();
}

int Shell::slot(const std::string& word) const {
  const std::optional<int> id = parse_number<int>(word);
  // A declared slot is not in the status until the devices have been probed.
  if (id && std::ranges::count(backend.options().config().slots, *id, &config::SlotConfig::id) > 0) {
    return *id;
  }
  return find_slot(backend, word);
}

}  // namespace pleat::control
