#include "pleat/client/config/lookup.h"

#include <stdexcept>

#include "pleat/base/text.h"
#include "pleat/client/config/options.h"

namespace pleat::config {

std::string Lookup::text(std::string_view name) const {
  for (const Values* values : {&slot_, &daemon_}) {
    if (const auto found = values->find(name); found != values->end()) {
      return found->second;
    }
  }
  const Option* option = find_option(name);
  if (option == nullptr) {
    throw std::logic_error(describe_unknown_option(name));
  }
  return std::string(option->default_value);
}

int Lookup::integer(std::string_view name) const {
  return parse_number<int>(text(name)).value();
}

std::vector<std::string> Lookup::list(std::string_view name) const {
  return split(text(name), " \t,;");
}

std::optional<int> Lookup::index(std::string_view name) const {
  const std::optional<int> value = parse_number<int>(text(name));
  return value >= 0 ? value : std::nullopt;
}

}  // namespace pleat::config
