#include "pleat/base/command_line.h"

#include <algorithm>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace pleat {
namespace {

bool looks_like_option(const std::string& word) {
  return word.starts_with("--");
}

}  // namespace

int run_program(std::string_view name, const std::function<int()>& body) {
  try {
    return body();
  } catch (const UsageError& error) {
    fmt::print(stderr, "{0}: {1}\nSee {0} --help\n", name, error.what());
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", name, error.what());
    return 1;
  }
}

struct CommandLine::State {
  struct Entry {
    std::string name;
    Take take;
    Need need = Need::kOptional;
    /// Null for a word. CLI11 would take one that starts with a dash for a flag, so it leaves the words to
    /// us.
    CLI::Option* option = nullptr;
  };

  /// CLI11 would give the next argument to "--name=", and also to a "--name" whose value was forgotten.
  void settle_missing_values(const std::string& name) {
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (*word == name + "=") {
        word->pop_back();
        word = words.insert(word + 1, "");
      } else if (name.size() == 2 && word->starts_with(name + "=")) {
        word->erase(2, 1);
      } else if (*word == name && (word + 1 == words.end() || word[1].starts_with("--"))) {
        throw UsageError("{} needs a value", name);
      }
    }
  }

  std::vector<std::string> words;
  CLI::App app;
  std::vector<Entry> entries;
};

CommandLine::CommandLine(std::vector<std::string> words) : state_(new State{std::move(words), CLI::App()}) {
  std::ranges::replace(state_->words, "-h", "--help");
  state_->app.set_help_flag();
  state_->app.allow_extras();
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& names, const std::function<void()>& on_given) {
  state_->entries.push_back({names.substr(names.find(',') + 1),
                             [on_given](const std::string&) { on_given(); }, Need::kOptional,
                             state_->app.add_flag(names)->disable_flag_override()});
}

void CommandLine::option(const std::string& name, Take take, Need need) {
  state_->settle_missing_values(name);
  state_->entries.push_back({name, std::move(take), need, state_->app.add_option(name)->take_all()});
}

void CommandLine::add_word(const std::string& name, Take take, Need need) {
  state_->entries.push_back({name, std::move(take), need});
}

std::vector<std::string> CommandLine::parse(const std::function<bool(const std::string&)>& may_remain) {
  try {
    state_->app.parse(std::vector(state_->words.rbegin(), state_->words.rend()));
  } catch (const CLI::ParseError& error) {
    throw UsageError("{}", printable(error.what()));
  }
  std::vector<std::string> rest = state_->app.remaining();
  std::vector<std::string> names;
  std::optional<std::string> missing;
  for (const auto& [name, take, need, option] : state_->entries) {
    std::vector<std::string> values;
    if (option != nullptr) {
      names.push_back(name);
      values = option->results();
    } else if (const auto word = std::ranges::find_if_not(rest, looks_like_option); word != rest.end()) {
      values = {*word};
      rest.erase(word);
    }
    try {
      std::ranges::for_each(values, take);
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      throw UsageError("{}: {}", name, error.what());
    }
    missing = !missing && values.empty() && need == Need::kRequired ? name : missing;
  }
  // A misspelt option explains a missing one, so it comes first.
  if (const auto extra = std::ranges::find_if_not(rest, may_remain); extra != rest.end()) {
    const std::optional<std::string> meant = closest_match(extra->substr(0, extra->find('=')), names);
    throw UsageError("unexpected argument '{}'{}", printable(*extra),
                     meant ? "; did you mean " + *meant + "?" : "");
  }
  return missing ? throw UsageError("{} is missing", *missing) : rest;
}

void CommandLine::parse() {
  parse([](const std::string&) { return false; });
}

std::vector<std::string> CommandLine::parse_known() {
  return parse([](const std::string&) { return true; });
}

std::vector<std::string> CommandLine::parse_with_more_words() {
  return parse(std::not_fn(looks_like_option));
}

std::string one_of(std::string_view name, std::string_view word, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, to_lower(word), to_lower);
  if (found == choices.end()) {
    throw UsageError("{} must be {} or {}, not '{}'", name, join({choices.begin(), choices.end() - 1}, ", "),
                     choices.back(), printable(word, 40));
  }
  return *found;
}

}  // namespace pleat
