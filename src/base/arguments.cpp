#include "pleat/base/arguments.h"

#include <algorithm>

#include "pleat/base/text.h"

namespace pleat {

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

Arguments::Arguments(int argc, const char* const* argv) : left_(argv + 1, argv + argc) {}

bool Arguments::flag(std::string_view name) {
  known_.emplace_back(name);
  return std::erase(left_, name) > 0;
}

std::optional<std::string> Arguments::option(std::string_view name) {
  known_.emplace_back(name);
  std::optional<std::string> value;
  for (auto it = left_.begin(); it != left_.end();) {
    if (*it == name) {
      if (it + 1 == left_.end() || it[1].starts_with("--")) {
        throw UsageError("{} needs a value", name);
      }
      value = it[1];
      it = left_.erase(it, it + 2);
    } else if (it->starts_with(name) && (*it)[name.size()] == '=') {
      value = it->substr(name.size() + 1);
      it = left_.erase(it);
    } else {
      ++it;
    }
  }
  return value;
}

std::string Arguments::required_option(std::string_view name) {
  std::optional<std::string> value = option(name);
  if (!value) {
    throw UsageError("{} is missing", name);
  }
  return *std::move(value);
}

std::optional<std::int64_t> Arguments::integer_option(std::string_view name, std::int64_t least,
                                                      std::int64_t most) {
  const std::optional<std::string> text = option(name);
  if (!text) {
    return std::nullopt;
  }
  const auto value = parse_number<std::int64_t>(*text);
  if (!value || *value < least || *value > most) {
    throw UsageError("{} must be a whole number from {} to {}, not '{}'", name, least, most,
                     printable(*text));
  }
  return value;
}

std::optional<std::string> Arguments::word() {
  const auto found =
      std::ranges::find_if(left_, [](const std::string& text) { return !text.starts_with("--"); });
  if (found == left_.end()) {
    return std::nullopt;
  }
  std::string text = std::move(*found);
  left_.erase(found);
  return text;
}

std::string Arguments::required_word(std::string_view what) {
  std::optional<std::string> text = word();
  if (!text) {
    throw UsageError("{} is missing", what);
  }
  return *std::move(text);
}

void Arguments::finish() const {
  if (left_.empty()) {
    return;
  }
  const std::string& extra = left_.front();
  if (const auto meant = closest_match(extra.substr(0, extra.find('=')), known_)) {
    throw UsageError("unexpected argument '{}'; did you mean {}?", printable(extra), *meant);
  }
  throw UsageError("unexpected argument '{}'", printable(extra));
}

}  // namespace pleat
